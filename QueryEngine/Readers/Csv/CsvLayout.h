#pragma once

#include "QueryEngine/Readers/Csv/CsvTypes.h"

namespace kiln {

/// Where the table lies in a file, as its first rows show.
struct CsvLayout : CsvDialect {
  /// @throws InputError  They can be read in two ways.
  explicit CsvLayout(const CsvText& text);

  /// Whether the row has a label such as "Total", and a number that sums up the rows above.
  bool isTotal(std::span<const CsvCell> cells) const;

  std::vector<std::string> names;   ///< Distinct. None if the file is empty.
  std::vector<std::string> header;  ///< As written, if no row of data can look like it.
  size_t width = 1;                 ///< Exceeds the names if each line ends with a separator.
  uint64_t begin = 0;               ///< The offset of the first row of data.
  std::string notice;

 private:
  std::vector<double> sums_;  ///< Of the first rows.
  bool sumsAreWhole_ = false;
};

}  // namespace kiln
