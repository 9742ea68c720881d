#include "QueryEngine/Sql/CsvValues.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <optional>
#include <set>

#include "QueryEngine/Sql/Lexer.h"
#include "Shared/Text.h"
#include "kiln/Error.h"

namespace kiln {
namespace {

constexpr std::string_view kDigits = "0123456789";
struct Cell {
  const CsvRow* row;
  std::string_view text;
};

/// Those that are not empty.
std::vector<Cell> cellsOf(CsvRows rows, size_t column) {
  std::vector<Cell> cells;
  for (const CsvRow* row : rows) {
    const std::string_view text = trimmed(row->cells[column]);
    if (!text.empty()) cells.push_back({row, text});
  }
  return cells;
}

size_t widthOf(CsvRows rows) { return rows.empty() ? 0 : rows[0]->cells.size(); }

std::string describe(const Cell& cell) {
  return concat(quoteString(cell.text), " on ", placeOf(*cell.row));
}

bool isDigits(std::string_view text) {
  return !text.empty() && text.find_first_not_of(kDigits) == std::string_view::npos;
}

/// Such as 1,234.5, given '.' and ','. The groups are optional.
bool isNumber(std::string_view text, char point, char group) {
  if (text.starts_with('-') || text.starts_with('+')) text.remove_prefix(1);
  if (const size_t fraction = text.find(point); fraction != std::string_view::npos) {
    if (!isDigits(text.substr(fraction + 1))) return false;
    text = text.substr(0, fraction);
  }
  bool isGrouped = false;
  while (text.size() > 4 && text[text.size() - 4] == group &&
         isDigits(text.substr(text.size() - 3))) {
    text.remove_suffix(4);
    isGrouped = true;
  }
  return isDigits(text) && (!isGrouped || (text.size() <= 3 && text[0] != '0'));
}

bool isPointNumber(std::string_view text) { return isNumber(text, '.', ','); }
bool isCommaNumber(std::string_view text) { return isNumber(text, ',', '.'); }
bool isAnyNumber(std::string_view text) { return isPointNumber(text) || isCommaNumber(text); }

/// A number as accountants or typesetters write it.
bool isDressedNumber(std::string_view text) {
  std::string plain(text);
  if (plain.starts_with('(') && plain.ends_with(')')) plain = plain.substr(1, plain.size() - 2);
  if (plain.ends_with('-')) plain.pop_back();
  for (const std::string_view mark : {"\u2212", "\u00A0", "\u202F"}) {
    for (size_t at = plain.find(mark); at != std::string_view::npos; at = plain.find(mark)) {
      plain.erase(at, mark.size());
    }
  }
  return isAnyNumber(plain);
}

bool allAre(const std::vector<Cell>& cells, bool (*test)(std::string_view)) {
  return std::ranges::all_of(cells, test, &Cell::text);
}

const Cell* firstWith(const std::vector<Cell>& cells, std::string_view characters) {
  const auto found = std::ranges::find_if(cells, [characters](const Cell& cell) {
    return cell.text.find_first_of(characters) != std::string_view::npos;
  });
  return found == cells.end() ? nullptr : &*found;
}

/// What the numeric columns of a file say about its marks. Each member is an example.
struct NumberEvidence {
  std::optional<Cell> decimalPoint;
  std::optional<Cell> decimalComma;
  std::optional<Cell> eitherComma;  ///< 1,234
  std::optional<Cell> eitherPoint;  ///< 1.234
  std::vector<size_t> columnsWithCommas;
  std::vector<size_t> columnsWithPoints;

  void add(const std::vector<Cell>& cells, size_t column) {
    const Cell* comma = firstWith(cells, ",");
    const Cell* point = firstWith(cells, ".");
    if ((comma == nullptr && point == nullptr) || !allAre(cells, isDressedNumber)) return;
    if (const auto odd = std::ranges::find_if_not(cells, isAnyNumber, &Cell::text);
        odd != cells.end()) {
      throw InputError(concat(describe(*odd),
                              " is not a plain number. Write it as one, or keep "
                              "the column as text with read_csv(...)"));
    }
    const bool fitsPoint = allAre(cells, isPointNumber);
    const bool fitsComma = allAre(cells, isCommaNumber);
    if (!fitsPoint && !fitsComma) return;
    if (comma != nullptr) columnsWithCommas.push_back(column);
    if (point != nullptr) columnsWithPoints.push_back(column);
    const Cell& example = comma != nullptr ? *comma : *point;
    if (fitsPoint && fitsComma) {
      (comma != nullptr ? eitherComma : eitherPoint) = example;
    } else {
      (fitsPoint ? decimalPoint : decimalComma) = example;
    }
  }
};

[[noreturn]] void throwAmbiguousNumber(const Cell& cell) {
  throw InputError(concat("the marks in ", describe(cell),
                          " can be read in more than one way. "
                          "Choose with read_csv(..., decimal_separator = ',', thousands = '.') or "
                          "the reverse; without these, a value with a comma is text"));
}

struct DateFormat {
  std::string_view date;
  std::string_view time;
  std::string text() const { return concat(date, time); }
};

std::vector<DateFormat> candidateDateFormats() {
  std::vector<DateFormat> formats;
  for (const char* date : {"%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y", "%d.%m.%Y", "%d %b %Y",
                           "%d %B %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y"}) {
    for (const char* time : {"", " %H:%M:%S", " %H:%M", " %I:%M:%S %p", " %I:%M %p"}) {
      formats.push_back({date, time});
    }
  }
  return formats;
}

/// Has a year of four digits that is not at its start.
bool mayBeDate(std::string_view text) {
  constexpr size_t kLongest = 32;
  if (text.size() > kLongest || isDigits(text.substr(0, 3))) return false;
  for (size_t i = 4; i + 4 <= text.size(); ++i) {
    if (isDigits(text.substr(i, 4)) &&
        std::string_view(" /.-").find(text[i - 1]) != std::string_view::npos) {
      return !isAnyNumber(text);
    }
  }
  return false;
}

/// Such as 01/02/03, which DuckDB would take for a date in an order of its choice.
bool isShortDate(std::string_view text) {
  text = text.substr(0, text.find(' '));
  const size_t first = text.find_first_of("/-");
  if (first > 2) return false;
  const size_t second = text.find(text[first], first + 1);
  return second != std::string_view::npos && second - first <= 3 && text.size() == second + 3 &&
         isDigits(text.substr(0, first)) && isDigits(text.substr(first + 1, second - first - 1)) &&
         isDigits(text.substr(second + 1));
}

std::vector<DateFormat> formatsThatFit(const std::vector<Cell>& cells, Connection& connection,
                                       const StopToken& stop) {
  std::set<std::string_view> values;
  for (const Cell& cell : cells) values.insert(cell.text);
  std::vector<DateFormat> formats = candidateDateFormats();
  const auto test = [](const DateFormat& format) {
    return concat("bool_and(try_strptime(v, '", format.text(), "') IS NOT NULL)::VARCHAR");
  };
  const std::string sql = concat("SELECT ", join(formats, ", ", test), " FROM unnest([",
                                 join(values, ", ", quoteString), "]) AS sample(v)");
  const std::vector<std::string> fits = connection.queryText(sql, stop).at(0);
  std::vector<DateFormat> fitting;
  for (size_t i = 0; i < formats.size(); ++i) {
    if (fits[i] == "true") fitting.push_back(formats[i]);
  }
  return fitting;
}

std::optional<double> plainValue(std::string_view text) {
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(value)
                                                                  : std::nullopt;
}

/// Whether a number in the last row is the sum of those above it.
bool lastRowSumsUp(CsvRows rows) {
  for (size_t column = 0; column < widthOf(rows); ++column) {
    const auto valueOf = [column](const CsvRow* row) {
      std::string text(trimmed(row->cells[column]));
      std::ranges::replace(text, ',', '.');
      return plainValue(text);
    };
    double sum = 0;
    for (const CsvRow* row : rows.first(rows.size() - 1)) sum += valueOf(row).value_or(0);
    const std::optional<double> total = valueOf(rows.back());
    if (total && sum != 0 && std::abs(*total - sum) <= 1e-4 * std::abs(sum)) return true;
  }
  return false;
}

/// Whether the first row has text in a column of numbers, and no number or date anywhere.
bool firstRowIsUnits(CsvRows rows) {
  if (rows.size() < 3 || std::ranges::any_of(rows[0]->cells, looksNumeric)) return false;
  bool isOverNumbers = false;
  for (size_t column = 0; column < widthOf(rows); ++column) {
    if (trimmed(rows[0]->cells[column]).empty()) continue;
    const std::vector<Cell> below = cellsOf(rows.subspan(1), column);
    if (below.empty() || !allAre(below, isAnyNumber)) return false;
    isOverNumbers = true;
  }
  return isOverNumbers && widthOf(rows) > 1 && !plainValue(trimmed(rows[0]->cells[0]));
}

}  // namespace

bool looksNumeric(std::string_view cell) {
  return cell.find_first_of(kDigits) != std::string_view::npos &&
         cell.find_first_not_of("0123456789 +-.,/:") == std::string_view::npos;
}

void chooseNumberFormat(CsvRows rows, char separator, CsvOptions& options) {
  NumberEvidence found;
  for (size_t column = 0; column < widthOf(rows); ++column)
    found.add(cellsOf(rows, column), column);

  if (found.decimalComma) {
    // Beside decimal points, or between commas, "1,2" may as well be a list.
    if (found.decimalPoint || separator == ',') throwAmbiguousNumber(*found.decimalComma);
    options.arguments["decimal_separator"] = "','";
    if (!found.columnsWithPoints.empty()) options.arguments["thousands"] = "'.'";
    for (const size_t column : found.columnsWithPoints) options.types[column] = "DOUBLE";
  } else if (found.decimalPoint) {
    if (!found.columnsWithCommas.empty()) options.arguments["thousands"] = "','";
  } else if (found.eitherComma || (found.eitherPoint && separator == ';')) {
    throwAmbiguousNumber(found.eitherComma ? *found.eitherComma : *found.eitherPoint);
  }
  for (const size_t column : found.columnsWithCommas) options.types[column] = "DOUBLE";
}

void keepLongIntegers(CsvRows rows, CsvOptions& options) {
  constexpr size_t kHugeDigits = 38;
  const auto isInteger = [](std::string_view text) {
    if (text.starts_with('-')) text.remove_prefix(1);
    return isDigits(text) && (text[0] != '0' || text.size() == 1);
  };
  for (size_t column = 0; column < widthOf(rows); ++column) {
    const std::vector<Cell> cells = cellsOf(rows, column);
    if (!allAre(cells, isInteger)) continue;
    size_t longest = 0;
    for (const Cell& cell : cells) {
      int64_t value = 0;
      const char* end = cell.text.data() + cell.text.size();
      if (std::from_chars(cell.text.data(), end, value).ec == std::errc()) continue;
      longest = std::max(longest, cell.text.size());
    }
    if (longest > 0) options.types[column] = longest <= kHugeDigits ? "HUGEINT" : "VARCHAR";
  }
}

bool namesYears(const CsvRow& first, CsvRows rows) {
  const auto isYear = [](std::string_view text) {
    return text.size() == 4 && isDigits(text) && text >= "1800" && text <= "2200";
  };
  std::set<std::string_view> years;
  for (size_t column = 0; column < widthOf(rows); ++column) {
    const std::string_view name = trimmed(first.cells[column]);
    if (!looksNumeric(name)) continue;
    const std::vector<Cell> cells = cellsOf(rows, column);
    if (!isYear(name) || !years.insert(name).second || (!cells.empty() && allAre(cells, isYear)))
      return false;
  }
  return years.size() >= 2;
}

void chooseDateFormat(CsvRows rows, Connection& connection, const StopToken& stop,
                      CsvOptions& options) {
  struct DateColumn {
    size_t position;
    Cell example;
    std::vector<DateFormat> formats;
  };
  std::vector<DateColumn> columns;
  for (size_t column = 0; column < widthOf(rows); ++column) {
    const std::vector<Cell> cells = cellsOf(rows, column);
    if (cells.empty()) continue;
    if (allAre(cells, isShortDate)) {
      throw InputError(concat("the year of ", describe(cells[0]),
                              " has two digits. Say where it "
                              "is with read_csv(..., dateformat = '%d/%m/%y') or the like"));
    }
    if (!allAre(cells, mayBeDate)) continue;
    std::vector<DateFormat> formats = formatsThatFit(cells, connection, stop);
    if (!formats.empty()) columns.push_back({column, cells[0], std::move(formats)});
  }

  // One column with a day past 12 settles the order for all.
  std::set<std::string_view> certain;
  for (const DateColumn& column : columns) {
    if (column.formats.size() == 1) certain.insert(column.formats[0].date);
  }
  for (DateColumn& column : columns) {
    const bool hasMonthNames = column.formats[0].date.find("%m") == std::string_view::npos;
    if (!hasMonthNames) {
      std::erase_if(column.formats, [&](const DateFormat& f) { return !certain.contains(f.date); });
    }
    if (!hasMonthNames && column.formats.size() != 1) {
      throw InputError(concat(describe(column.example),
                              " may have the day or the month first. "
                              "Choose with read_csv(..., dateformat = '%d/%m/%Y') or '%m/%d/%Y', "
                              "and timestampformat for times"));
    }
    const DateFormat& format = column.formats[0];
    const std::string option = format.time.empty() ? "dateformat" : "timestampformat";
    const std::string value = quoteString(format.text());
    if (options.arguments.try_emplace(option, value).first->second != value) {
      throw InputError(concat(describe(column.example),
                              " is spelled unlike the other dates. Use "
                              "read_csv(..., all_varchar = true), and strptime for each column"));
    }
    options.types[column.position] = format.time.empty() ? "DATE" : "TIMESTAMP";
  }
}

void checkRowsAreData(CsvRows rows, bool isWholeFile) {
  if (firstRowIsUnits(rows)) {
    throw InputError(concat(placeOf(*rows[0]),
                            " looks like a row of units. Remove it, or pass over "
                            "it with read_csv(..., skip = ",
                            rows[0]->line, ", names = [...])"));
  }
  const auto isTotalLabel = [](const std::string& cell) {
    static constexpr std::array kLabels{"total", "totals", "total:", "grand total", "sum"};
    return std::ranges::count(kLabels, lowerCase(trimmed(cell))) != 0;
  };
  if (rows.size() > 2 && std::ranges::any_of(rows.back()->cells, isTotalLabel) &&
      (isWholeFile ? lastRowSumsUp(rows) : isTotalLabel(rows.back()->cells[0]))) {
    throw InputError(
        concat(placeOf(*rows.back()),
               " looks like a row of totals, which would be "
               "counted twice. Remove it, or take the file as it is with read_csv(...)"));
  }
}

std::string placeOf(const CsvRow& row) {
  return row.line == 0 ? "a line near the end" : concat("line ", row.line);
}

}  // namespace kiln
