#include "QueryEngine/Readers/Csv/CsvFile.h"

#include <algorithm>

#include "Shared/Text.h"

namespace kiln {

constexpr size_t kCsvWindowBytes = size_t{1} << 16;

CsvFile::CsvFile(const Location& file, const StopToken& stop) : text(file, stop), layout(text) {
  const bool hasLineFeeds = text.read(0, kCsvWindowBytes).find('\n') != std::string::npos;
  const uint64_t bytes =
      hasLineFeeds ? std::max(text.seekableBytes(), layout.begin) - layout.begin : 0;
  parts_ = std::vector<Part>(bytes / kCsvPartBytes + 1);
}

/// A part starts after a line feed, and so between two records or inside a quoted cell.
uint64_t CsvFile::startOf(size_t part) const {
  if (part == 0 || part == parts()) return part == 0 ? layout.begin : UINT64_MAX;
  for (uint64_t at = layout.begin + part * kCsvPartBytes;; at += 4096) {
    const std::string piece = text.read(at, 4096);
    if (piece.empty()) return text.seekableBytes();
    if (const size_t feed = piece.find('\n'); feed != std::string::npos) return at + feed + 1;
  }
}

bool CsvFile::endsInQuotes(size_t part, bool startsInQuotes) const {
  const std::scoped_lock lock(parts_[part].mutex);
  auto& known = parts_[part].endsInQuotes;
  if (known) return (*known)[startsInQuotes ? 1 : 0];
  const uint64_t begin = startOf(part), end = startOf(part + 1);
  const auto follow = [&](uint64_t at) {
    std::array states{false, true};
    for (size_t bytes = kCsvWindowBytes; at < end;) {
      std::string lines = text.read(at, std::min(bytes, end - at));
      lines.resize(at + lines.size() == end ? lines.size() : lines.rfind('\n') + 1);
      for (bool& state : states) state = kiln::endsInQuotes(lines, layout.separator, state);
      at += lines.size(), bytes *= lines.empty() ? 2 : 1;
    }
    return states;
  };
  // Where there are quotes, the last lines mostly end alike however they start.
  const uint64_t tail = end - std::min(end - begin, kCsvWindowBytes);
  std::array states = follow(tail + text.read(tail, end - tail).find('\n') + 1);
  if (states[0] != states[1]) states = follow(begin);
  return known.emplace(states)[startsInQuotes ? 1 : 0];
}

CsvRecords CsvFile::part(size_t index, const StopToken& stop) const {
  if (index + 1 < parts()) endsInQuotes(index, false);  // Each thread looks through its own part.
  bool inQuotes = false;
  for (size_t i = 0; i < index; ++i, stop.check()) inQuotes = endsInQuotes(i, inQuotes);
  return {text, layout.separator, startOf(index), startOf(index + 1), inQuotes};
}

bool nextRow(const CsvFile& file, CsvRecords& records, uint64_t& total) {
  const CsvLayout& layout = file.layout;
  std::vector<CsvCell>& cells = records.cells;
  const auto isBlank = [](const CsvCell& cell) { return withoutSpaces(cell.text).empty(); };
  while (records.next()) {
    if (cells.size() != layout.width ||
        (layout.width > layout.names.size() && !isBlank(cells.back()))) {
      if (cells.size() == 1 && isBlank(cells[0])) continue;
      const bool endsEmpty = layout.width > layout.names.size();
      file.text.refuse(records.offset,
                       concat("it has ", cells.size(), cells.size() == 1 ? " field" : " fields",
                              " where the table has ", layout.names.size(),
                              endsEmpty ? " and a last separator" : ""),
                       "null_padding = true, comment = '#' or ignore_errors = true");
    }
    const auto names = std::span(cells).first(layout.names.size());
    if (std::ranges::equal(names, layout.header, {}, &CsvCell::text)) {
      file.text.refuse(records.offset, "it repeats the header, as when files are joined",
                       "all_varchar = true");
    }
    if (!std::ranges::all_of(cells, isBlank)) total = layout.isTotal(cells) ? records.offset : 0;
    for (CsvCell& cell : names.subspan(layout.isSpaced ? 1 : names.size())) {
      while (!cell.isQuoted && cell.text.starts_with(' ')) cell.text.remove_prefix(1);
    }
    for (const std::string& value : file.folders)
      cells.push_back(value == "NULL" ? CsvCell{} : CsvCell{value, value.empty()});
    return true;
  }
  if (total != 0 && records.isAtEndOfFile()) {
    file.text.refuse(total, "it looks like a row of totals, which would count twice",
                     "no option, to keep the row");
  }
  return false;
}

}  // namespace kiln
