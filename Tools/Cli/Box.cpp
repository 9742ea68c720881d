#include "Tools/Cli/Box.h"

#include <algorithm>
#include <cinttypes>
#include <deque>
#include <numeric>
#include <utility>

#include "Tools/Cli/Console.h"
#include "Tools/Cli/Printable.h"
#include "Tools/Results/Strings.h"
#include "Tools/Results/TextResult.h"

namespace kiln::tools {
namespace {

constexpr size_t kNarrowestCut = 12;
/// Up to so many rows are shown with a field on each line, rather than without some columns.
constexpr uint64_t kFewRows = 3;
constexpr size_t kMostLinesOfField = 10;

using Cells = std::span<const CellView>;

/// Reads the result to its end, and returns its rows.
/// @param atEachEnd  Drops the batches that hold none of so many first and last rows.
uint64_t gather(Result& result, uint64_t atEachEnd) {
  std::vector<Owned<ArrowArray>> kept;
  std::deque<Owned<ArrowArray>> last;
  uint64_t total = 0;
  uint64_t lastRows = 0;
  const auto add = [&](Owned<ArrowArray> batch) {
    const bool isEarly = total < atEachEnd;
    total += batch->length;
    if (isEarly) return kept.push_back(std::move(batch));
    lastRows += last.emplace_back(std::move(batch))->length;
    for (; lastRows - last.front()->length >= atEachEnd; last.pop_front()) {
      lastRows -= last.front()->length;
    }
  };
  for (Owned<ArrowArray>& batch : result.batches) add(std::move(batch));
  if (const auto more = std::exchange(result.more, nullptr)) {
    while (Owned<ArrowArray> batch = more->next()) add(std::move(batch));
  }
  std::ranges::move(last, std::back_inserter(kept));
  result.batches = std::move(kept);
  return total;
}

/// The rows of a result that are shown: all, or some from each end.
class ShownRows {
 public:
  ShownRows(Session& session, Result result, uint64_t most)
      : first_(most - most / 2),
        total_(gather(result, first_)),
        shown_(std::min(total_, most)),
        kept_(countRows(result)),
        text_(session, std::move(result)) {}

  const std::vector<ResultColumn>& columns() const { return text_.columns(); }
  uint64_t total() const { return total_; }
  bool isShortened() const { return shown_ < total_; }

  /// @param visit  Gets no cells where rows are left out.
  void forEach(const std::function<void(Cells)>& visit) const {
    uint64_t row = 0;
    text_.forEachRow([&](Cells cells) {
      if (isShortened() && row == first_) visit({});
      if (row < first_ || row + (shown_ - first_) >= kept_) visit(cells);
      ++row;
    });
  }

  /// Empty if the rows are few enough to count.
  std::string count() const {
    if (isShortened()) return formatted("%" PRIu64 " rows (%" PRIu64 " shown)\n", total_, shown_);
    return total_ == 0 || total_ >= 10 ? formatted("%" PRIu64 " rows\n", total_) : "";
  }

 private:
  uint64_t first_;
  uint64_t total_;
  uint64_t shown_;
  uint64_t kept_;
  TextResult text_;
};

class Box {
 public:
  Box(const ShownRows& rows, std::string_view nullText) : rows_(rows), nullText_(nullText) {
    for (const ResultColumn& column : rows.columns()) {
      const bool isNumber = column.kind != ValueKind::Other && column.kind != ValueKind::Boolean;
      const size_t width = std::max(printable(column.name).width, printable(column.type).width);
      columns_.push_back({columns_.size(), width, kNarrowestCut, isNumber});
    }
    rows.forEach([&](Cells cells) {
      for (size_t i = 0; i < cells.size(); ++i) {
        Column& column = columns_[i];
        const size_t width = printable(cells[i].value_or(nullText_)).width;
        column.width = std::max(column.width, width);
        if (column.isNumber) column.least = std::max(column.least, width);
      }
    });
  }

  bool fits(size_t limit) const { return widthOf(columns_, &Column::width) <= limit; }
  bool fitsOnceCut(size_t limit) const { return widthOf(columns_, &Column::narrowest) <= limit; }

  /// Leaves out columns from the middle, and cuts the widest of the rest. A number is never cut.
  /// Returns false if there is room for no column.
  bool fit(size_t limit) {
    if (!fitsOnceCut(limit) && !hideColumns(limit)) return false;
    for (Column& column : columns_) column.width = std::min(column.width, limit);
    const auto cuttable = [](const Column& column) {
      return column.width > column.least ? column.width : 0;
    };
    while (!fits(limit)) --std::ranges::max_element(columns_, {}, cuttable)->width;
    return true;
  }

  void print() const {
    std::vector<CellView> names;
    std::vector<CellView> types;
    for (const ResultColumn& column : rows_.columns()) {
      names.emplace_back(column.name);
      types.emplace_back(column.type);
    }
    std::string out = rule("┌", "┬", "┐") + line(names) + line(types);
    if (rows_.total() > 0) out += rule("├", "┼", "┤");
    rows_.forEach([&](Cells cells) {
      out += line(cells);
      printIfLong(out);
    });
    out += rule("└", "┴", "┘") + rows_.count();
    if (std::ranges::count(columns_, kGap, &Column::index) > 0) {
      out += formatted("%zu columns (%zu shown); .mode line shows all\n", names.size(),
                       columns_.size() - 1);
    }
    tools::print(out);
  }

 private:
  static constexpr size_t kGap = SIZE_MAX;

  struct Column {
    size_t index = kGap;  ///< In the result, or `kGap` in the place of those left out.
    size_t width = 1;
    size_t least = 1;  ///< To which it may be cut.
    bool isNumber = false;

    size_t narrowest() const { return std::min(width, least); }
  };

  static size_t widthOf(const std::vector<Column>& columns, auto measure) {
    size_t total = 1;
    for (const Column& column : columns) total += std::invoke(measure, column) + 3;
    return total;
  }

  bool hideColumns(size_t limit) {
    std::vector<Column> shown(1);
    size_t left = 0;
    for (size_t right = columns_.size(); left < right;) {
      const bool takesLeft = left <= columns_.size() - right;
      const Column& next = columns_[takesLeft ? left : right - 1];
      if (widthOf(shown, &Column::narrowest) + next.narrowest() + 3 > limit) break;
      shown.insert(shown.begin() + static_cast<ptrdiff_t>(left) + (takesLeft ? 0 : 1), next);
      takesLeft ? ++left : --right;
    }
    columns_ = std::move(shown);
    return left > 0;
  }

  std::string rule(const char* left, const char* middle, const char* right) const {
    std::string text;
    for (const Column& column : columns_) {
      text += text.empty() ? left : middle;
      for (size_t i = 0; i < column.width + 2; ++i) text += "─";
    }
    return text + right + '\n';
  }

  std::string line(Cells cells) const {
    std::string text;
    for (const Column& column : columns_) {
      std::string_view value = cells.empty() ? "·" : "…";
      if (!cells.empty() && column.index != kGap) value = cells[column.index].value_or(nullText_);
      const Printable cell = printable(value, column.width);
      const std::string padding(column.width - cell.width, ' ');
      text.append("│ ").append(column.isNumber ? padding + cell.text : cell.text + padding) += ' ';
    }
    return text + "│\n";
  }

  const ShownRows& rows_;
  std::string_view nullText_;
  std::vector<Column> columns_;
};

/// A field on each line, and an empty line between rows.
/// @param width  Values go on in further lines past this, unless it is 0.
/// @param mostLines  Of one value.
void printLines(const ShownRows& rows, std::string_view nullText, size_t width, size_t mostLines) {
  if (width < 2 * kNarrowestCut) width = SIZE_MAX;
  std::vector<Printable> names;
  names.reserve(rows.columns().size());
  for (const ResultColumn& column : rows.columns())
    names.push_back(printable(column.name, width / 2));
  const size_t nameWidth = std::ranges::max_element(names, {}, &Printable::width)->width;
  const size_t room = width - nameWidth - 3;
  std::string out;
  const char* between = "";
  rows.forEach([&](Cells cells) {
    out += std::exchange(between, "\n");
    if (cells.empty()) out += "···\n";
    for (size_t i = 0; i < cells.size(); ++i) {
      out.append(nameWidth - names[i].width, ' ').append(names[i].text) += " = ";
      std::string_view value = cells[i].value_or(nullText);
      for (size_t line = 1; line < mostLines && !value.empty(); ++line) {
        out += takeUpTo(value, room).text;
        if (!value.empty()) out.append("\n").append(nameWidth + 3, ' ');
      }
      out += printable(value, room).text + '\n';
    }
    printIfLong(out);
  });
  print(rows.isShortened() || rows.total() == 0 ? out + rows.count() : out);
}

}  // namespace

void printBox(Session& session, Result result, const PrintOptions& options) {
  const bool shortens = options.shorten && !isOutputRedirected();
  const ShownRows rows(session, std::move(result), shortens ? options.mostRows : UINT64_MAX);
  const std::string nullText = options.nullText.value_or("NULL");
  const size_t width = outputWidth();
  if (options.format == "line") return printLines(rows, nullText, width, SIZE_MAX);

  Box box(rows, nullText);
  if (width == 0 || box.fits(width)) return box.print();
  const bool suitsLines =
      rows.total() > 0 &&
      (!shortens || rows.total() == 1 || (rows.total() <= kFewRows && !box.fitsOnceCut(width)));
  if (!suitsLines && box.fit(width)) return box.print();
  printLines(rows, nullText, width, shortens ? kMostLinesOfField : SIZE_MAX);
}

}  // namespace kiln::tools
