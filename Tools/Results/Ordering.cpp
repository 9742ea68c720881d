#include "Tools/Results/Ordering.h"

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>

#include "Tools/Results/Strings.h"

namespace kiln::tools {
namespace {

namespace json = boost::json;

/// How far past a LIMIT tying rows are sought.
constexpr size_t kExtraRows = 1'000'000;

std::string callFunction(Session& duckDb, const std::string& name, std::string_view argument) {
  const std::string query = "SELECT " + name + "(" + enclosed(argument, '\'') + ")::VARCHAR";
  return askDuckDb(duckDb, query).rows().at(0).at(0).value_or("");
}

/// The value of an integer literal.
std::optional<size_t> integerIn(const json::value& expression) {
  if (!expression.is_object() || expression.at("class") != "CONSTANT") return std::nullopt;
  const json::value* value = expression.at("value").as_object().if_contains("value");
  if (value == nullptr || !value->is_int64()) return std::nullopt;
  return value->as_int64();
}

/// The output column that a sort key names, by position or by name.
std::optional<size_t> outputColumn(const json::value& key, std::span<const ResultColumn> columns) {
  if (const auto position = integerIn(key)) return *position - 1;
  if (key.at("class") != "COLUMN_REF") return std::nullopt;
  const json::array& names = key.at("column_names").as_array();
  if (names.size() != 1) return std::nullopt;
  for (size_t i = 0; i < columns.size(); ++i) {
    if (lowerCase(columns[i].name) == lowerCase(names[0].as_string().c_str())) return i;
  }
  return std::nullopt;
}

/// Notes the sort keys' columns, and returns the keys that are not in the output.
json::array readKeys(const json::array& orders, std::span<const ResultColumn> columns,
                     Ordering& ordering) {
  json::array hidden;
  for (const json::value& order : orders) {
    const json::value& key = order.at("expression");
    if (key.at("class") == "STAR") {
      for (size_t i = 0; i < columns.size(); ++i) ordering.keyColumns.push_back(i);
    } else if (const auto column = outputColumn(key, columns)) {
      ordering.keyColumns.push_back(*column);
    } else {
      ordering.keyColumns.push_back(columns.size() + hidden.size());
      hidden.push_back(key);
    }
  }
  return hidden;
}

}  // namespace

std::optional<Ordering> findOrdering(Session& duckDb, std::string_view query,
                                     std::span<const ResultColumn> columns, size_t rowCount) {
  json::parse_options options;
  options.max_depth = 4096;
  options.allow_infinity_and_nan = true;
  json::value tree = json::parse(callFunction(duckDb, "json_serialize_sql", query), {}, options);
  if (tree.at("error").as_bool()) return std::nullopt;
  json::object& node = tree.at("statements").at(0).at("node").as_object();

  Ordering ordering;
  json::array hiddenKeys;
  json::array kept;
  bool isLimited = false;
  bool isDistinct = false;
  for (const json::value& modifier : node.at("modifiers").as_array()) {
    const json::value& type = modifier.at("type");
    if (type == "LIMIT_MODIFIER") {
      const json::value& offset = modifier.at("offset");
      if (!offset.is_null() && !integerIn(offset)) return std::nullopt;
      ordering.offset = integerIn(offset).value_or(0);
      isLimited = true;
      continue;
    }
    if (type == "ORDER_MODIFIER") {
      hiddenKeys = readKeys(modifier.at("orders").as_array(), columns, ordering);
    } else if (type == "DISTINCT_MODIFIER") {
      isDistinct = true;
    } else {
      return std::nullopt;
    }
    kept.push_back(modifier);
  }
  if (!isLimited && hiddenKeys.empty()) return ordering;

  if (!hiddenKeys.empty()) {
    if (isDistinct || !node.contains("select_list")) return std::nullopt;
    for (const json::value& key : hiddenKeys) node.at("select_list").as_array().push_back(key);
  }
  node["modifiers"] = kept;
  ordering.widerQuery =
      formatted("FROM (%s) LIMIT %zu",
                callFunction(duckDb, "json_deserialize_sql", json::serialize(tree)).c_str(),
                ordering.offset + rowCount + kExtraRows);
  return ordering;
}

}  // namespace kiln::tools
