#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>

#include "QueryEngine/DuckDb/DuckDb.h"
#include "QueryEngine/Sql/CsvSample.h"

namespace kiln {

/// The arguments of `read_csv` that a file needs.
struct CsvOptions {
  std::map<std::string, std::string> arguments;  ///< Each value is SQL.
  std::map<size_t, std::string> types;           ///< By the column's position.
};

using CsvRows = std::span<const CsvRow* const>;

/// Whether the cell is a number or a numeric date, in any spelling.
bool looksNumeric(std::string_view cell);

// `rows` are the rows of data, all of one width. Each function throws an `InputError` where the
// values can be read in two ways.

/// Settles decimal commas and thousands separators.
void chooseNumberFormat(CsvRows rows, char separator, CsvOptions& options);

/// Keeps integers past 64 bits, which DuckDB would round to DOUBLE.
void keepLongIntegers(CsvRows rows, CsvOptions& options);

/// Whether `first` is a header with a column for each of some years, which DuckDB takes for data.
bool namesYears(const CsvRow& first, CsvRows rows);

/// Settles dates that do not start with the year.
void chooseDateFormat(CsvRows rows, Connection& connection, const StopToken& stop,
                      CsvOptions& options);

/// Refuses a row of units above the data, and a row of totals below it.
void checkRowsAreData(CsvRows rows, bool isWholeFile);

/// Such as "line 7".
std::string placeOf(const CsvRow& row);

}  // namespace kiln
