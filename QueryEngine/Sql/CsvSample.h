#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace kiln {

struct CsvRow {
  size_t line = 0;  ///< Where it starts, from 1; 0 if that is not known.
  std::vector<std::string> cells;

  size_t filledCells() const;
};

/// The start and the end of a CSV file, split at the separator that suits it best.
struct CsvSample {
  std::string encoding;  ///< DuckDB's name for it; empty for UTF-8.
  char separator = ',';
  size_t width = 0;  ///< The number of cells that most rows have.
  bool isWholeFile = false;
  bool isCompressed = false;
  bool hasMixedLineEnds = false;
  std::vector<CsvRow> rows;  ///< Without the lines that hold nothing at all.
};

/// Reads a plain or gzipped file.
/// @throws InputError  It cannot be read, or its encoding cannot be told.
CsvSample sampleCsv(const std::string& path);

/// Without the spaces around it.
std::string_view trimmed(std::string_view text);

}  // namespace kiln
