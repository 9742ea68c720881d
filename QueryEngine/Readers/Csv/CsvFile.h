#pragma once

#include <mutex>

#include "QueryEngine/Readers/Csv/CsvLayout.h"

namespace kiln {

inline constexpr size_t kCsvPartBytes = size_t{8} << 20;

/// One file of a table, in parts that can be read at once.
class CsvFile {
 public:
  CsvFile(const Location& file, const StopToken& stop);

  size_t parts() const { return parts_.size(); }
  CsvRecords part(size_t index, const StopToken& stop) const;

  const CsvText text;
  const CsvLayout layout;
  std::vector<size_t> positions;     ///< For each column of the table, its cell in a row.
  std::vector<std::string> folders;  ///< Values that follow each row's cells, or "NULL".

 private:
  uint64_t startOf(size_t part) const;
  bool endsInQuotes(size_t part, bool startsInQuotes) const;

  struct Part {
    std::mutex mutex;
    std::optional<std::array<bool, 2>> endsInQuotes;  ///< By whether it starts in them.
  };
  mutable std::vector<Part> parts_;
};

/// Moves `records` to the next row of data, if there is one. `total` is the caller's to keep.
/// @throws InputError  A record is no row of this table.
bool nextRow(const CsvFile& file, CsvRecords& records, uint64_t& total);

}  // namespace kiln
