#include "QueryEngine/Sql/CsvTypes.h"

#include <functional>
#include <vector>

#include "QueryEngine/DuckDb/SqlColumns.h"
#include "QueryEngine/Sql/Lexer.h"
#include "Shared/Text.h"

namespace kiln {
namespace {

/// SQL for the type that `text` needs where an integer was expected, or NULL if it is one. A digit
/// in front orders the types by what they hold.
std::string neededForInteger(const std::string& text, const CsvCall& call) {
  std::string number = concat("trim(", text, ')');
  if (const auto mark = call.arguments.find("thousands"); mark != call.arguments.end()) {
    number = concat("replace(", number, ", ", mark->second, ", '')");
  }
  if (call.arguments.contains("decimal_separator"))
    number = concat("replace(", number, ", ',', '.')");
  return concat("CASE WHEN ", text, " IS NULL OR TRY_CAST(", text, " AS BIGINT)::VARCHAR = ", text,
                " THEN NULL WHEN TRY_CAST(", number, " AS DOUBLE) IS NULL OR regexp_matches(",
                number, ", '^[-+]?0[0-9]') THEN '3VARCHAR' WHEN NOT regexp_full_match(", number,
                ", '[-+]?[0-9]+') THEN '2DOUBLE' WHEN TRY_CAST(", number,
                " AS BIGINT) IS NULL THEN '1HUGEINT' END");
}

std::string neededForDate(const std::string& text) {
  return concat("CASE WHEN contains(", text, ", ':') THEN '1TIMESTAMP' END");
}

}  // namespace

std::string CsvCall::sql(const std::string& pattern) const {
  std::string call = "read_csv(" + pattern;
  for (const auto& [name, value] : arguments) call += concat(", ", name, " = ", value);
  const auto describe = [](const auto& entry) {
    return concat(quoteString(entry.first), ": ", quoteString(entry.second));
  };
  if (!types.empty()) call += concat(", types = {", join(types, ", ", describe), '}');
  return call + ')';
}

void widenTypes(CsvCall& call, const std::string& pattern, Connection& connection,
                const StopToken& stop) {
  CsvCall asText = call;
  asText.arguments["all_varchar"] = "true";
  std::vector<std::string> names;
  std::vector<std::string> tests;
  for (const SqlColumn& column : describeQuery("FROM " + call.sql(pattern), connection, stop)) {
    const bool isInteger = column.type == "BIGINT";
    if ((!isInteger && column.type != "DATE") || call.types.contains(column.name)) continue;
    const std::string text = quoteName(column.name) + "::VARCHAR";  // Hive's columns keep a type.
    names.push_back(column.name);
    tests.push_back(
        concat("max(", isInteger ? neededForInteger(text, call) : neededForDate(text), ')'));
  }
  if (names.empty()) return;
  const std::string query =
      concat("SELECT ", join(tests, ", ", std::identity()), " FROM ", asText.sql(pattern));
  const std::vector<std::string> needed = connection.queryText(query, stop).at(0);
  for (size_t i = 0; i < names.size(); ++i) {
    if (!needed[i].empty()) call.types[names[i]] = needed[i].substr(1);
  }
}

}  // namespace kiln
