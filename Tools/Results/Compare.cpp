#include "Tools/Results/Compare.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "Tools/Results/Ordering.h"
#include "Tools/Results/Strings.h"

namespace kiln::tools {
namespace {

constexpr size_t kRowsShown = 5;

bool isFloat(const ResultColumn& column) {
  return column.kind == ValueKind::Float || column.kind == ValueKind::Double;
}

std::optional<double> parseFloat(const Cell& cell) {
  if (!cell || cell->empty()) return std::nullopt;
  char* end = nullptr;
  const double value = std::strtod(cell->c_str(), &end);
  return *end == '\0' ? std::optional(value) : std::nullopt;
}

bool isClose(double a, double b, double tolerance) {
  if (std::isnan(a) || std::isnan(b)) return std::isnan(a) && std::isnan(b);
  if (std::isinf(a) || std::isinf(b)) return a == b;
  constexpr double kNearZero = 1e-12;  // What is left when terms cancel has no relative accuracy.
  return std::abs(a - b) <= std::max(tolerance * std::max(std::abs(a), std::abs(b)), kNearZero);
}

/// Orders numbers, then NaN, then NULL.
std::pair<int, double> floatOrder(const Cell& cell) {
  const auto value = parseFloat(cell);
  if (!value) return {2, 0};
  return std::isnan(*value) ? std::pair(1, 0.0) : std::pair(0, *value);
}

std::string describe(const Row& row) {
  std::string text;
  for (const Cell& cell : row) {
    if (!text.empty()) text += '\t';
    text += !cell ? "NULL" : cell->empty() ? "(empty)" : *cell;
  }
  return text;
}

std::string listRows(const char* label, const std::vector<const Row*>& rows) {
  std::string text;
  for (size_t i = 0; i < std::min(rows.size(), kRowsShown); ++i) {
    text += formatted("\n  %-11s ", label) + describe(*rows[i]);
  }
  return text;
}

std::string describeCounts(size_t actual, size_t expected) {
  if (actual == expected) return formatted("The rows differ (%zu in all)", actual);
  return formatted("Got %zu rows, expected %zu", actual, expected);
}

/// Checks `actual` against each run of tying rows in `reference` that overlaps it.
Difference compareTies(std::span<const Row> actual, const RowComparer& comparer,
                       const TextResult& reference, const Ordering& ordering) {
  const std::vector<Row> rows = reference.rows();
  const size_t first = ordering.offset;
  const size_t last = first + actual.size();
  if (rows.size() < last) return describeCounts(last, rows.size());

  const RowComparer keys(reference.columns());
  const auto tie = [&](const Row& a, const Row& b) {
    return std::ranges::all_of(ordering.keyColumns,
                               [&](size_t key) { return keys.sameCell(key, a[key], b[key]); });
  };
  for (size_t begin = 0, end = 0; begin < last; begin = end) {
    while (end < rows.size() && tie(rows[begin], rows[end])) ++end;
    if (end <= first) continue;
    const size_t from = std::max(begin, first);
    const auto part = actual.subspan(from - first, std::min(end, last) - from);
    if (auto difference = comparer.among(part, std::span(rows).subspan(begin, end - begin))) {
      return formatted("From row %zu: ", from - first + 1) + *difference;
    }
  }
  return std::nullopt;
}

}  // namespace

bool RowComparer::sameCell(size_t column, const Cell& a, const Cell& b) const {
  if (a == b) return true;
  if (!isFloat(columns_[column])) return false;
  const auto x = parseFloat(a);
  const auto y = parseFloat(b);
  return x && y && isClose(*x, *y, columns_[column].kind == ValueKind::Float ? 1e-5 : 1e-9);
}

bool RowComparer::sameRow(const Row& a, const Row& b) const {
  for (size_t i = 0; i < columns_.size(); ++i) {
    if (!sameCell(i, a[i], b[i])) return false;
  }
  return true;
}

int RowComparer::compareExactColumns(const Row& a, const Row& b) const {
  for (size_t i = 0; i < columns_.size(); ++i) {
    if (!isFloat(columns_[i]) && a[i] != b[i]) return a[i] < b[i] ? -1 : 1;
  }
  return 0;
}

std::vector<const Row*> RowComparer::sorted(std::span<const Row> rows) const {
  std::vector<const Row*> order;
  for (const Row& row : rows) order.push_back(&row);
  std::ranges::sort(order, [&](const Row* a, const Row* b) {
    if (const int exact = compareExactColumns(*a, *b)) return exact < 0;
    for (size_t i = 0; i < columns_.size(); ++i) {
      if ((*a)[i] == (*b)[i]) continue;
      const auto x = floatOrder((*a)[i]);
      const auto y = floatOrder((*b)[i]);
      if (x != y) return x < y;
    }
    return false;
  });
  return order;
}

/// The first few of `rows` that have no partner in `others`.
std::vector<const Row*> RowComparer::unmatched(std::span<const Row> rows,
                                               std::span<const Row> others) const {
  // Floats that are close may sort either way, so a partner is sought among all the free rows
  // whose other columns are equal. It is nearly always the first.
  std::vector<const Row*> free = sorted(others);
  std::vector<const Row*> lonely;
  size_t first = 0;
  for (const Row* row : sorted(rows)) {
    while (first < free.size() && (!free[first] || compareExactColumns(*free[first], *row) < 0)) {
      ++first;
    }
    bool found = false;
    for (size_t i = first; i < free.size() && !found; ++i) {
      if (!free[i]) continue;
      if (compareExactColumns(*free[i], *row) != 0) break;
      found = sameRow(*free[i], *row);
      if (found) free[i] = nullptr;
    }
    if (!found) lonely.push_back(row);
    if (lonely.size() == kRowsShown) break;
  }
  return lonely;
}

Difference RowComparer::inOrder(std::span<const Row> actual, std::span<const Row> expected) const {
  std::string details;
  size_t shown = 0;
  for (size_t i = 0; i < std::max(actual.size(), expected.size()) && shown < kRowsShown; ++i) {
    if (i < actual.size() && i < expected.size() && sameRow(actual[i], expected[i])) continue;
    if (i < actual.size())
      details += formatted("\n  row %zu is        ", i + 1) + describe(actual[i]);
    if (i < expected.size())
      details += formatted("\n  row %zu should be ", i + 1) + describe(expected[i]);
    ++shown;
  }
  if (shown == 0) return std::nullopt;
  return describeCounts(actual.size(), expected.size()) + details;
}

Difference RowComparer::inAnyOrder(std::span<const Row> actual,
                                   std::span<const Row> expected) const {
  const auto unexpected = unmatched(actual, expected);
  if (unexpected.empty() && actual.size() == expected.size()) return std::nullopt;
  return describeCounts(actual.size(), expected.size()) + listRows("unexpected:", unexpected) +
         listRows("missing:", unmatched(expected, actual));
}

Difference RowComparer::among(std::span<const Row> actual, std::span<const Row> candidates) const {
  const auto unexpected = unmatched(actual, candidates);
  if (unexpected.empty()) return std::nullopt;
  return "the rows differ" + listRows("unexpected:", unexpected) +
         listRows("missing:", unmatched(candidates, actual));
}

Difference compareColumns(const TextResult& actual, const TextResult& expected) {
  const auto types = [](const TextResult& result) {
    std::string text;
    for (const auto& column : result.columns()) {
      // Arrow gives an ENUM's labels only along with rows.
      text += (text.empty() ? "" : ", ") + (column.type.starts_with("ENUM") ? "ENUM" : column.type);
    }
    return text;
  };
  if (types(actual) == types(expected)) return std::nullopt;
  return "Got the types " + types(actual) + ", expected " + types(expected);
}

Difference compareAnswers(Session& duckDb, std::string_view query, const TextResult& actual,
                          const TextResult& expected) {
  if (auto difference = compareColumns(actual, expected)) return difference;
  const RowComparer comparer(expected.columns());
  const std::vector<Row> rows = actual.rows();
  const std::vector<Row> expectedRows = expected.rows();
  auto difference = comparer.inOrder(rows, expectedRows);
  if (!difference || rows.size() != expectedRows.size()) return difference;

  const auto ordering = findOrdering(duckDb, query, expected.columns(), rows.size());
  if (!ordering) return difference;
  if (ordering->widerQuery.empty()) return compareTies(rows, comparer, expected, *ordering);
  return compareTies(rows, comparer, askDuckDb(duckDb, ordering->widerQuery), *ordering);
}

}  // namespace kiln::tools
