#include "QueryEngine/Sql/Output/WrittenValues.h"

#include <algorithm>
#include <array>
#include <boost/algorithm/string/replace.hpp>
#include <cctype>

#include "Shared/Text.h"
#include "kiln/Error.h"

namespace kiln {
namespace {

/// Values that one of DuckDB's writers alters without a word.
struct Loss {
  std::string_view format;
  std::string_view type;       ///< Its tokens, with nothing between them.
  std::string_view condition;  ///< `@` stands for the value.
  std::string_view what;
};

constexpr std::string_view kTooManyDigits =
    "@ IS NOT NULL AND TRY_CAST(@ AS DECIMAL(38,0)) IS NULL";
constexpr std::string_view kInfinite = "@::VARCHAR LIKE '%infinity'";

constexpr std::array kLosses{
    Loss{"parquet", "hugeint", kTooManyDigits, "an integer of 39 digits"},
    Loss{"parquet", "uhugeint", kTooManyDigits, "an integer of 39 digits"},
    Loss{"parquet", "interval",
         "least(year(@), month(@), day(@), hour(@), minute(@), microsecond(@)) < 0 OR "
         "microsecond(@) % 1000 <> 0 OR "
         "hour(@) * 3600000 + minute(@) * 60000 + millisecond(@) > 4294967295",
         "an interval that is negative, finer than a millisecond or over 1,193 hours"},
    Loss{"parquet", "timewithtimezone", "date_part('timezone', @) <> 0", "a time's offset"},
    Loss{"parquet", "timestamp_s", kInfinite, "an infinite TIMESTAMP_S"},
    Loss{"parquet", "timestamp_ms", kInfinite, "an infinite TIMESTAMP_MS"},
    // The text leaves out the seconds of an offset, which no zone has had since 1972.
    Loss{"csv", "timestampwithtimezone",
         "CASE WHEN @ < '1973-01-01' THEN TRY_CAST(@::VARCHAR AS TIMESTAMPTZ) IS DISTINCT FROM @ "
         "END",
         "a moment when the session's time zone was not whole minutes from UTC"},
    Loss{"json", "decimal(38,38)", "@ IS NOT NULL", "a DECIMAL(38,38)"},
    Loss{"json", "json",
         "list_bool_or(list_transform(regexp_extract_all(@, '[1-9](\\.?[0-9]){17,}'), "
         "lambda kiln_digits: NOT contains(to_json([@]), kiln_digits)))",
         "a number that has more digits than a DOUBLE, inside a JSON value"},
};

/// In SQL, whether `value` or any part of it suffers the loss. Empty if its type rules that out.
// NOLINTNEXTLINE(misc-no-recursion)
std::string suffers(const Loss& loss, std::span<const Token> type, const std::string& value) {
  // NOLINTNEXTLINE(misc-no-recursion)
  const auto inList = [&](std::span<const Token> itemType, const std::string& list) {
    const std::string item = concat("kiln_item", type.size());
    const std::string inner = suffers(loss, itemType, item);
    if (inner.empty()) return std::string();
    return concat("list_bool_or(list_transform(", list, ", lambda ", item, ": ", inner, "))");
  };
  const size_t size = type.size();
  if (type.back().is("]"))
    return inList(type.first(size - (type[size - 2].is("[") ? 2 : 3)), value);
  if (size < 4 || !type[0].isAnyOf({"struct", "union", "map"})) {
    if (join(type, "", [](const Token& token) { return token.text; }) != loss.type) return "";
    return boost::replace_all_copy(concat('(', loss.condition, ')'), "@", value);
  }
  std::string any;
  size_t position = 0;
  for (const auto field : splitAtOuterCommas(type.subspan(2, size - 3))) {
    ++position;
    const bool isNamed = field.size() > 1 && field[1].canBeName() && !field[1].is("with");
    const auto fieldType = field.subspan(isNamed ? 1 : 0);
    const std::string part =
        type[0].is("map")
            ? inList(fieldType, concat(position == 1 ? "map_keys(" : "map_values(", value, ')'))
            : suffers(loss, fieldType,
                      type[0].is("union")
                          ? concat("union_extract(", value, ", ", quoteString(field[0].text), ')')
                          : concat("struct_extract_at(", value, ", ", position, ')'));
    if (!part.empty()) any += (any.empty() ? "" : " OR ") + part;
  }
  return any;
}

std::string failWhen(const std::string& condition, const std::string& message) {
  return concat(" WHEN ", condition, " THEN error(", quoteString(message), ')');
}

/// The branches of a CASE that fail for each value which `format` would alter.
std::string refusals(std::span<const Loss> losses, const std::string& format,
                     const std::string& column, const std::string& type, const std::string& value) {
  std::string branches;
  const Tokens tokens = tokenize(type);
  for (const Loss& loss : losses) {
    const std::string condition = loss.format == format ? suffers(loss, tokens, value) : "";
    if (condition.empty()) continue;
    branches += failWhen(condition, concat("The column ", column, " cannot be written as ", format,
                                           " without altering ", loss.what, ". ",
                                           format == "csv" ? "Run SET TimeZone = 'UTC' first"
                                                           : "Cast it to VARCHAR"));
  }
  return branches;
}

/// `value` in types that `format` keeps exactly.
std::string inExactTypes(std::string value, const std::string& type, const std::string& format) {
  const auto replace = [&](const std::string& from, const std::string& to) {
    if (type.find(from) == std::string::npos) return;
    value = concat("replace_type(", value, ", NULL::", from, ", NULL::", to, ')');
  };
  if (format == "parquet") {  // DuckDB would round these to DOUBLE.
    replace("HUGEINT", "DECIMAL(38,0)");
    replace("UHUGEINT", "DECIMAL(38,0)");
  }
  // DuckDB would put no digit before the point, which JSON demands.
  for (int scale = 16; format == "json" && scale < 38; ++scale) {
    replace(concat("DECIMAL(", scale, ',', scale, ')'),
            concat("DECIMAL(", scale + 1, ',', scale, ')'));
  }
  return value;
}

/// `value` as text, behind a `'` if a spreadsheet would take it for a formula.
std::string withoutFormula(const std::string& value) {
  return concat("regexp_replace(CAST(", value, R"( AS VARCHAR), '^( *[-=+@\t\r\n])', '''\1'))");
}

bool isNumberOrBoolean(const std::string& type) {
  return type == "BOOLEAN" || type == "FLOAT" || type == "DOUBLE" || type.ends_with("INT") ||
         type.ends_with("INTEGER") || (type.starts_with("DECIMAL(") && type.ends_with(')'));
}

bool isPartitionColumn(const FileWrite& copy, const std::string& name) {
  const auto option = copy.options.find("partition_by");
  return option != copy.options.end() &&
         std::ranges::any_of(tokenize(option->second), [&](const Token& token) {
           return token.is("*") || (token.canBeName() && lowerCase(token.text) == lowerCase(name));
         });
}

/// Makes the columns of a COPY safe. Text also gets quotes, since a spreadsheet may take a
/// semicolon for the separator, and so start a field in the middle of an unquoted one.
class SafeCsv {
 public:
  SafeCsv(FileWrite& copy, const WriteContext& context)
      : options_(copy.options), context_(context) {
    const auto quote = options_.find("quote");
    if (quote != options_.end() && evaluateText(quote->second, context).empty()) {
      throw InputError("A CSV without quotes cannot be made safe; leave out QUOTE or --safe-csv");
    }
  }

  void guard(std::string& name, const std::string& type, std::string& value) {
    const bool isPlainName =
        std::ranges::all_of(name, [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; });
    if (!isPlainName) name = evaluateText(withoutFormula(quoteString(name)), context_);
    if (!isPlainName || !isNumberOrBoolean(type)) quoted_.push_back(name);
    // DuckDB applies DATEFORMAT and TIMESTAMPFORMAT only to columns of those types.
    const bool isFormatted =
        (type == "DATE" || (type.starts_with("TIMESTAMP") && !type.ends_with(']'))) &&
        std::ranges::any_of(options_, [](const auto& option) {
          return option.first != "format" && option.first.ends_with("format");
        });
    if (!isNumberOrBoolean(type) && !isFormatted) value = withoutFormula(value);
  }

  void finish() {
    if (quoted_.empty()) return;
    std::string& list = options_["force_quote"];
    list = list.empty() ? '(' + join(quoted_, ", ", quoteString) + ')' : "*";
  }

 private:
  std::map<std::string, std::string>& options_;
  const WriteContext& context_;
  std::vector<std::string> quoted_;
};

}  // namespace

std::vector<std::string> guardCopiedValues(FileWrite& copy, const std::string& format,
                                           const WriteContext& context) {
  std::optional<SafeCsv> safe;
  if (context.safeCsv && format == "csv") safe.emplace(copy, context);
  const bool writesPartitions = copy.isSet("write_partition_columns", context);
  std::vector<std::string> names;
  std::string inputs;
  std::string outputs;
  bool changes = safe.has_value();
  // As a subquery, repeated names get the suffixes that they would get in the file.
  for (const auto& column : context.queryText("DESCRIBE SELECT * FROM (" + copy.query + ')')) {
    std::string& name = names.emplace_back(column[0]);
    const std::string& type = column[1];
    const std::string input = concat("kiln_column", names.size());
    std::string value = input;
    std::string branches;
    const bool isPartition = isPartitionColumn(copy, name);
    if (isPartition && (type == "VARCHAR" || type.starts_with("ENUM"))) {
      branches = failWhen(concat("lower(", input, ") IN ('null', '__hive_default_partition__')"),
                          concat("The column ", quoteName(name),
                                 " holds text that means NULL in the name of a partition. Replace "
                                 "it, or partition by another column"));
    }
    const bool isWritten = !isPartition || writesPartitions;
    if (isWritten) branches += refusals(kLosses, format, quoteName(name), type, input);
    // In a list, since CASE cannot give an array.
    if (!branches.empty()) value = concat('[', input, "][CASE", branches, " ELSE 1 END]");
    if (isWritten) value = inExactTypes(value, type, format);
    if (isWritten && safe) safe->guard(name, type, value);
    changes |= value != input;
    const char* comma = inputs.empty() ? "" : ", ";
    inputs += comma + input;
    outputs += concat(comma, value, " AS ", quoteName(name));
  }
  if (safe) safe->finish();
  if (changes) {
    copy.query = concat("SELECT ", outputs, " FROM (", copy.query, ") kiln_copied(", inputs, ')');
  }
  return names;
}

void checkExportedValues(const FileWrite& write, const std::string& format,
                         const WriteContext& context) {
  if (context.safeCsv && format == "csv") {
    throw InputError(
        "With --safe-csv an exported database would not import as it was. Add (FORMAT parquet), or "
        "COPY each table");
  }
  const auto losses = std::span(kLosses).subspan(2);  // An export writes a HUGEINT as text.
  for (const auto& column : context.queryText(concat(
           "SELECT c.database_name, c.schema_name, c.table_name, column_name, data_type FROM "
           "duckdb_columns() c SEMI JOIN duckdb_tables() USING (database_oid, table_oid) WHERE "
           "lower(c.database_name) = lower(",
           write.database.empty() ? "current_database()" : quoteString(write.database), ')'))) {
    const std::string name = quoteName(column[3]);
    const std::string branches =
        refusals(losses, format, concat(name, " of ", quoteName(column[2])), column[4], name);
    if (branches.empty()) continue;
    context.run(concat("SELECT sum(CASE", branches, " ELSE 1 END) FROM ",
                       join(std::span(column).first(3), ".", quoteName)));
  }
}

}  // namespace kiln
