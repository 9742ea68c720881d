#include "Tools/Cli/Box.h"

#include <unistd.h>

#include <algorithm>
#include <cinttypes>
#include <cwchar>
#include <deque>
#include <limits>
#include <numeric>
#include <utility>

#include "Tools/Cli/Console.h"
#include "Tools/Results/Strings.h"
#include "Tools/Results/TextResult.h"

namespace kiln::tools {
namespace {

constexpr uint64_t kRowsAtEachEnd = 20;  // Of a shortened result.
constexpr size_t kNarrowestCut = 12;

/// Text with no control characters, and the terminal cells that it takes.
struct Printable {
  std::string text;
  size_t width = 0;
};

/// Removes the first character of `text`, which is not empty.
Printable takeCharacter(std::string_view& text) {
  std::mbstate_t state{};
  const auto byte = static_cast<unsigned char>(text.front());
  auto character = static_cast<wchar_t>(byte);
  size_t size = byte < 0x80 ? 1 : std::mbrtowc(&character, text.data(), text.size(), &state);
  if (size > text.size()) size = 1;  // Not UTF-8.
  const std::string bytes(text.substr(0, size));
  text.remove_prefix(size);

  if (character == L'\n') return {"\\n", 2};
  if (character == L'\t') return {"\\t", 2};
  if (character < 0x20 || (character >= 0x7f && character < 0xa0)) {
    return {formatted("\\x%02x", static_cast<unsigned>(character)), 4};
  }
  const int width = wcwidth(character);
  return {bytes, width < 0 ? 1 : static_cast<size_t>(width)};
}

/// The longest start of `text` that fits `limit`, which it removes.
Printable takeUpTo(std::string_view& text, size_t limit) {
  Printable result;
  while (!text.empty()) {
    std::string_view rest = text;
    const Printable next = takeCharacter(rest);
    if (result.width + next.width > limit) break;
    result.text += next.text;
    result.width += next.width;
    text = rest;
  }
  return result;
}

Printable printable(std::string_view text, size_t limit = std::numeric_limits<size_t>::max()) {
  std::string_view rest = text;
  Printable whole = takeUpTo(rest, limit);
  if (rest.empty()) return whole;
  const Printable start = takeUpTo(text, limit - 1);
  return {start.text + "…", start.width + 1};
}

/// Reads the result to its end, and returns its rows.
/// @param onlyEnds  Drops the batches that hold none of the first and last rows.
uint64_t gather(Result& result, bool onlyEnds) {
  std::vector<Owned<ArrowArray>> kept;
  std::deque<Owned<ArrowArray>> last;
  uint64_t total = 0;
  uint64_t lastRows = 0;
  const auto add = [&](Owned<ArrowArray> batch) {
    const bool isEarly = !onlyEnds || total < kRowsAtEachEnd;
    total += batch->length;
    if (isEarly) return kept.push_back(std::move(batch));
    lastRows += last.emplace_back(std::move(batch))->length;
    for (; lastRows - last.front()->length >= kRowsAtEachEnd; last.pop_front()) {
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

class Box {
 public:
  Box(const std::vector<ResultColumn>& columns, std::string_view nullText)
      : columns_(columns), nullText_(nullText), widths_(columns.size(), 1) {}

  void makeRoomFor(std::span<const CellView> cells) {
    for (size_t i = 0; i < cells.size(); ++i) {
      widths_[i] = std::max(widths_[i], printable(cells[i].value_or(nullText_)).width);
    }
  }

  /// Narrows the widest columns of text. A number is never cut.
  void fit(size_t limit) {
    size_t total = std::accumulate(widths_.begin(), widths_.end(), 3 * widths_.size() + 1);
    for (; total > limit; --total) {
      size_t* widest = nullptr;
      for (size_t i = 0; i < widths_.size(); ++i) {
        if (!isNumber(i) && widths_[i] > (widest ? *widest : kNarrowestCut)) widest = &widths_[i];
      }
      if (widest == nullptr) return;
      --*widest;
    }
  }

  std::string rule(const char* left, const char* middle, const char* right) const {
    std::string text;
    for (const size_t width : widths_) {
      text += text.empty() ? left : middle;
      for (size_t i = 0; i < width + 2; ++i) text += "─";
    }
    return text + right + '\n';
  }

  std::string line(std::span<const CellView> cells) const {
    std::string text;
    for (size_t i = 0; i < cells.size(); ++i) {
      const Printable cell = printable(cells[i].value_or(nullText_), widths_[i]);
      const std::string padding(widths_[i] - cell.width, ' ');
      text.append("│ ").append(isNumber(i) ? padding + cell.text : cell.text + padding) += ' ';
    }
    return text + "│\n";
  }

 private:
  bool isNumber(size_t column) const {
    return columns_[column].kind != ValueKind::Other && columns_[column].kind != ValueKind::Boolean;
  }

  const std::vector<ResultColumn>& columns_;
  std::string_view nullText_;
  std::vector<size_t> widths_;
};

}  // namespace

void printBox(Session& session, Result result, const PrintOptions& options) {
  const uint64_t total = gather(result, options.shorten);
  const bool isShortened = options.shorten && total > 2 * kRowsAtEachEnd;
  const uint64_t kept = countRows(result);
  const TextResult text(session, std::move(result));

  const std::vector<CellView> gap(text.columns().size(), "·");
  const auto forEachShownRow = [&](const auto& visit) {
    uint64_t row = 0;
    text.forEachRow([&](std::span<const CellView> cells) {
      if (isShortened && row == kRowsAtEachEnd) visit(gap);
      if (!isShortened || row < kRowsAtEachEnd || row + kRowsAtEachEnd >= kept) visit(cells);
      ++row;
    });
  };

  std::vector<CellView> names;
  std::vector<CellView> types;
  for (const ResultColumn& column : text.columns()) {
    names.emplace_back(column.name);
    types.emplace_back(column.type);
  }
  const std::string nullText = options.nullText.value_or("NULL");
  Box box(text.columns(), nullText);
  box.makeRoomFor(names);
  box.makeRoomFor(types);
  forEachShownRow([&](std::span<const CellView> cells) { box.makeRoomFor(cells); });
  const size_t width = terminalWidth(STDOUT_FILENO);
  if (options.shorten && width > 0) box.fit(width);

  std::string out = box.rule("┌", "┬", "┐") + box.line(names) + box.line(types);
  if (total > 0) out += box.rule("├", "┼", "┤");
  forEachShownRow([&](std::span<const CellView> cells) {
    out += box.line(cells);
    printIfLong(out);
  });
  out += box.rule("└", "┴", "┘");
  if (isShortened) {
    out += formatted("%" PRIu64 " rows (%" PRIu64 " shown)\n", total, 2 * kRowsAtEachEnd);
  } else if (total == 0 || total >= 10) {
    out += formatted("%" PRIu64 " rows\n", total);
  }
  print(out);
}

}  // namespace kiln::tools
