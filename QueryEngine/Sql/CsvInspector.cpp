#include "QueryEngine/Sql/CsvInspector.h"

#include <algorithm>
#include <filesystem>
#include <optional>
#include <set>

#include "QueryEngine/DuckDb/SqlColumns.h"
#include "QueryEngine/Readers/FileWatch.h"
#include "QueryEngine/Sql/CsvTypes.h"
#include "QueryEngine/Sql/CsvValues.h"
#include "QueryEngine/Sql/Lexer.h"
#include "Shared/Text.h"
#include "kiln/Error.h"

namespace kiln {
namespace {

constexpr size_t kMostTitleRows = 20;
constexpr size_t kMostFilesInspected = 32;
/// DuckDB's sniffer sees a few more.
constexpr size_t kSniffedRows = 20'000;

/// How to read a file. All empty for one that DuckDB reads rightly by itself.
struct Reading {
  CsvCall call;
  std::string columns;  ///< A select list.
  std::string condition;

  bool operator==(const Reading&) const = default;
};

class Inspector {
 public:
  Inspector(const std::string& path, Connection& connection, const StopToken& stop)
      : path_(path), connection_(connection), stop_(stop), sample_(sampleCsv(path)) {}

  Reading run() {
    if (std::ranges::all_of(sample_.rows, isEmpty)) throw InputError("the file is empty");
    if (!sample_.encoding.empty()) options_.arguments["encoding"] = quoteString(sample_.encoding);
    if (sample_.isCompressed && !path_.ends_with(".gz"))
      options_.arguments["compression"] = "'gzip'";
    if (sample_.hasMixedLineEnds) {
      options_.arguments["strict_mode"] = "false";
      options_.arguments["escape"] = "'\"'";  // A lenient sniffer finds no need for one.
    }

    findHeader();
    if (const CsvRow* ragged = sortRows()) {
      checkDuckDbUnderstands(*ragged);
    } else {
      checkHeaderStandsOnce();
      checkRowsAreData(data_, sample_.isWholeFile);
      chooseNumberFormat(data_, sample_.separator, options_);
      keepLongIntegers(data_, options_);
      if (namesYears(header(), data_)) options_.arguments["header"] = "true";
      chooseDateFormat(data_, connection_, stop_, options_);
      noteLayout();
    }
    return reading();
  }

  bool isSniffedWhole() const { return sample_.isWholeFile && sample_.rows.size() < kSniffedRows; }

 private:
  static bool isEmpty(const CsvRow& row) { return row.filledCells() == 0; }
  const CsvRow& header() const { return sample_.rows[header_]; }

  bool couldBeHeader(const CsvRow& row) const {
    const size_t named = sample_.width - (trimmed(row.cells.back()).empty() ? 1 : 0);
    return row.cells.size() == sample_.width && row.filledCells() == named && named > 1 &&
           std::ranges::none_of(row.cells, looksNumeric);
  }

  /// Whether the row at `position` names the columns, and all before it only introduce the table.
  bool followsTitle(size_t position) const {
    const std::span<const CsvRow> rows = sample_.rows;
    if (!couldBeHeader(rows[position])) return false;
    bool standsApart = rows[position].line != position + 1;
    for (const CsvRow& above : rows.first(position)) {
      const size_t filled = above.filledCells();
      if (filled > 2 && 2 * filled > sample_.width) return false;
      if (filled >= rows[position].filledCells()) return false;
      standsApart = standsApart || filled == 0 || above.cells.size() != sample_.width;
    }
    return standsApart || (position + 1 < rows.size() &&
                           std::ranges::any_of(rows[position + 1].cells, looksNumeric));
  }

  void findHeader() {
    for (size_t i = 1; i < std::min(sample_.rows.size(), kMostTitleRows) && header_ == 0; ++i) {
      if (followsTitle(i)) header_ = i;
    }
    if (header_ == 0) return;
    options_.arguments["skip"] = std::to_string(header().line - 1);
    options_.arguments["header"] = "true";
  }

  /// Returns the first row of another width, if there is one.
  const CsvRow* sortRows() {
    for (const CsvRow& row : std::span(sample_.rows).subspan(header_)) {
      if (isEmpty(row) && &row != &header()) {
        emptyRows_.push_back(&row);
      } else if (row.cells.size() != sample_.width) {
        return &row;
      } else if (&row != &header()) {
        data_.push_back(&row);
      }
    }
    return nullptr;
  }

  /// DuckDB knows more quotes and comments than the sample does. Where they do not help, it takes
  /// each line for one cell, or drops the first lines.
  void checkDuckDbUnderstands(const CsvRow& ragged) const {
    if (sample_.width == 1) return;
    const bool isComment = ragged.cells[0].starts_with('#');
    try {
      if ((&ragged != &header() || isComment) && sniffColumns().size() > 1) return;
    } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): the message below is clearer.
    }
    throw InputError(concat(placeOf(ragged), " has ", ragged.cells.size(),
                            " fields where most have ", sample_.width,
                            ". Mend it, or use read_csv(...) with skip, "
                            "null_padding = true or ignore_errors = true"));
  }

  void checkHeaderStandsOnce() const {
    const auto holdsNumber = [](const CsvRow* row) {
      return std::ranges::any_of(row->cells, looksNumeric);
    };
    if (!couldBeHeader(header()) || std::ranges::none_of(data_, holdsNumber)) return;
    for (const CsvRow* row : data_) {
      if (row->cells != header().cells) continue;
      throw InputError(concat(placeOf(*row),
                              " repeats the header, as when files are joined. Remove "
                              "it, or take the file as it is with read_csv(...)"));
    }
  }

  bool isFilledThroughout(size_t column) const {
    return std::ranges::none_of(data_,
                                [column](const CsvRow* row) { return row->cells[column].empty(); });
  }

  void noteLayout() {
    if (sample_.width == 1) return;
    const auto isComment = [](const CsvRow* row) { return row->cells[0].starts_with('#'); };
    if (std::ranges::any_of(data_, isComment)) options_.arguments["comment"] = "''";

    hasSpacedCells_ = std::all_of(header().cells.begin() + 1, header().cells.end(),
                                  [](const std::string& cell) { return cell.starts_with(' '); });
    if (hasSpacedCells_) options_.arguments["nullstr"] = "['', ' ']";

    const auto endsEmpty = [](const CsvRow* row) { return row->cells.back().empty(); };
    dropsLastColumn_ = sample_.isWholeFile && couldBeHeader(header()) && endsEmpty(&header()) &&
                       std::ranges::all_of(data_, endsEmpty);
    if (!emptyRows_.empty()) noteEmptyRows();
  }

  /// Where every column has gaps, a row of bare separators is one more row of NULLs.
  void noteEmptyRows() {
    std::set<std::string> blanks{"", hasSpacedCells_ ? " " : ""};
    for (const CsvRow* row : emptyRows_) {
      if (row->cells.size() == sample_.width) continue;
      if (!sample_.isWholeFile || row->cells.size() > sample_.width) {
        throw InputError(concat(placeOf(*row),
                                " holds only blanks or separators. Remove it, or use "
                                "read_csv(..., ignore_errors = true)"));
      }
      blanks.insert(row->cells.begin(), row->cells.end());
      options_.arguments["null_padding"] = "true";
      options_.arguments["nullstr"] = concat('[', join(blanks, ", ", quoteString), ']');
      dropsEmptyRows_ = true;
    }
    for (size_t column = 0; column < sample_.width && !data_.empty(); ++column) {
      dropsEmptyRows_ = dropsEmptyRows_ || isFilledThroughout(column);
    }
  }

  std::vector<SqlColumn> sniffColumns() const {
    CsvCall call{options_.arguments};
    call.arguments["hive_partitioning"] = "false";
    return describeQuery("FROM " + call.sql(quoteString(escapeGlob(path_))), connection_, stop_);
  }

  Reading reading() {
    if (options_.arguments.empty() && options_.types.empty() && !dropsLastColumn_ &&
        !dropsEmptyRows_)
      return {};
    if (sample_.width > 1) {
      options_.arguments.try_emplace("delim", quoteString({&sample_.separator, 1}));
    }
    const std::vector<SqlColumn> columns = sniffColumns();
    if (!options_.types.empty() && columns.size() != sample_.width) {
      throw InputError("its columns cannot be told apart");
    }
    CsvCall call{options_.arguments};
    for (const auto& [position, type] : options_.types) call.types[columns[position].name] = type;
    const auto hasValue = [](const SqlColumn& column) {
      return quoteName(column.name) + " IS NOT NULL";
    };
    return {std::move(call), selectList(columns),
            dropsEmptyRows_ ? join(columns, " OR ", hasValue) : ""};
  }

  std::string selectList(std::span<const SqlColumn> columns) const {
    const std::string exclude =
        dropsLastColumn_ ? concat(" EXCLUDE (", quoteName(columns.back().name), ')') : "";
    std::string replace;
    for (size_t i = 1; hasSpacedCells_ && i < columns.size() - (dropsLastColumn_ ? 1 : 0); ++i) {
      if (columns[i].type != "VARCHAR" || i >= sample_.width) continue;
      const auto isBoolean = [i](const CsvRow* row) {
        const std::string word = lowerCase(trimmed(row->cells[i]));
        return word == "true" || word == "false";
      };
      const bool holdsBooleans = !data_.empty() && std::ranges::all_of(data_, isBoolean);
      const std::string name = quoteName(columns[i].name);
      replace += concat(replace.empty() ? "" : ", ", "ltrim(", name, ')',
                        holdsBooleans ? "::BOOLEAN" : "", " AS ", name);
    }
    if (exclude.empty() && replace.empty()) return "";
    return concat('*', exclude, replace.empty() ? "" : concat(" REPLACE (", replace, ')'));
  }

  const std::string& path_;
  Connection& connection_;
  const StopToken& stop_;
  const CsvSample sample_;
  size_t header_ = 0;  ///< Position of the first row of the table, which may have no header.
  std::vector<const CsvRow*> data_;
  std::vector<const CsvRow*> emptyRows_;
  CsvOptions options_;
  bool hasSpacedCells_ = false;  ///< A space follows each separator.
  bool dropsLastColumn_ = false;
  bool dropsEmptyRows_ = false;
};

bool canBeReadTwice(const std::string& path) {
  std::error_code error;
  return std::filesystem::is_regular_file(path, error);
}

/// Clears `isSniffedWhole` unless DuckDB's sniffer sees every row.
Reading inspectFile(const std::string& path, bool& isSniffedWhole, Connection& connection,
                    const StopToken& stop) {
  if (lowerCase(path).ends_with(".zst")) {
    isSniffedWhole = false;
    return {};
  }
  try {
    Inspector inspector(path, connection, stop);
    isSniffedWhole = isSniffedWhole && inspector.isSniffedWhole();
    return inspector.run();
  } catch (const InputError& cause) {
    throw InputError(concat("Cannot read ", path, ": ", cause.what()));
  }
}

}  // namespace

std::string inspectCsv(const std::string& pattern, const std::vector<std::string>& files,
                       Connection& connection, const StopToken& stop) {
  if (files.empty() || !std::ranges::all_of(files, canBeReadTwice)) return "";
  bool isSniffedWhole = files.size() == 1;
  Reading reading = inspectFile(files[0], isSniffedWhole, connection, stop);
  for (size_t i = 1; i < std::min(files.size(), kMostFilesInspected); ++i) {
    stop.check();
    if (inspectFile(files[i], isSniffedWhole, connection, stop) != reading) {
      throw InputError(concat(files[0], " and ", files[i],
                              " are not saved alike. Read each alone, "
                              "or give options for all with read_csv(...)"));
    }
  }
  if (!isSniffedWhole) widenTypes(reading.call, pattern, connection, stop);
  if (reading == Reading()) return "";
  std::string call = reading.call.sql(pattern);
  if (reading.columns.empty() && reading.condition.empty()) return call;
  return concat("(SELECT ", reading.columns.empty() ? "*" : reading.columns, " FROM ", call,
                reading.condition.empty() ? "" : " WHERE ", reading.condition, ')');
}

}  // namespace kiln
