#pragma once

#include <vector>

#include "QueryEngine/Readers/Csv/CsvText.h"

namespace kiln {

struct CsvCell {
  std::string_view text;
  bool isQuoted = false;
};

/// Splits text into records. A quote opens a cell only at its start, or after one space there.
class CsvRecords {
 public:
  /// Those that start in [begin, end). With `inQuotes`, `begin` lies inside a quoted cell.
  CsvRecords(const CsvText& text, char separator, uint64_t begin, uint64_t end = UINT64_MAX,
             bool inQuotes = false);

  /// Moves to the next record, if there is one. @throws InputError
  bool next();
  bool isAtEndOfFile() const { return hasAll_ && at_ >= size_; }
  uint64_t end() const { return base_ + std::min(at_, size_); }

  std::vector<CsvCell> cells;  ///< Valid until `next`.
  uint64_t offset = 0;

 private:
  bool split();
  void fill();

  const CsvText& text_;
  CsvText::Reader reader_;
  char separator_;
  uint64_t base_, end_;  ///< Offsets: of the buffer, and where to stop.
  std::string buffer_;
  size_t at_ = 0, size_ = 0;
  bool hasAll_ = false, isAscii_ = true;
};

/// Whether `lines` end inside a quoted cell, given whether they start in one.
bool endsInQuotes(std::string_view lines, char separator, bool inQuotes);

}  // namespace kiln
