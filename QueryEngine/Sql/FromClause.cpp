#include "QueryEngine/Sql/FromClause.h"

#include <algorithm>
#include <optional>
#include <set>

#include "QueryEngine/Import/DuckDbPlan/Json.h"
#include "QueryEngine/Sql/Catalog.h"
#include "Shared/Text.h"

namespace kiln {
namespace {

std::optional<FromItem> locate(const Json& node, bool isCall, const Tokens& tokens) {
  const uint64_t offset = unsignedAt(node, "query_location");
  const auto first = std::ranges::lower_bound(tokens, offset, {}, &Token::begin);
  if (first == tokens.end() || first->begin != offset) return std::nullopt;

  FromItem item{.firstToken = static_cast<size_t>(first - tokens.begin()),
                .isCall = isCall,
                .hasAlias = !textAt(node, "alias").empty()};
  const Json& named = isCall ? member(node, "function") : node;
  item.catalog = textAt(named, isCall ? "catalog" : "catalog_name");
  item.schema = textAt(named, isCall ? "schema" : "schema_name");
  item.name = textAt(named, isCall ? "function_name" : "table_name");

  const size_t name =
      item.firstToken + (item.catalog.empty() ? 0 : 2) + (item.schema.empty() ? 0 : 2);
  if (name >= tokens.size() || lowerCase(tokens[name].text) != lowerCase(item.name)) {
    return std::nullopt;
  }
  item.lastToken = isCall ? closingParenthesis(tokens, name + 1) : name;
  return item.lastToken < tokens.size() ? std::optional(item) : std::nullopt;
}

/// The name by which a query refers to an item that has no alias.
std::string defaultAlias(const FromItem& item) {
  if (item.isCall || !isCsvPath(item.name) || isGlob(item.name)) return item.name;
  const std::string file = item.name.substr(item.name.rfind('/') + 1);
  const size_t begin = file.find_first_not_of('.');
  return file.substr(begin, file.find('.', begin) - begin);
}

}  // namespace

bool FromItem::mayBeCsvFile() const { return !isCall && schema.empty() && isCsvPath(name); }

std::vector<FromItem> findFromItems(const std::string& query, const Tokens& tokens,
                                    Connection& connection, const StopToken& stop) {
  const std::string sql = concat("SELECT system.main.json_serialize_sql(", quoteString(query),
                                 ", skip_null := true) AS tree");
  const Json tree = parseJson(connection.queryText(sql, stop).at(0).at(0));

  std::vector<FromItem> items;
  std::set<std::string> ctes;
  for (std::vector<const Json*> pending{&tree}; !pending.empty();) {
    const Json& node = *pending.back();
    pending.pop_back();
    if (node.is_array()) {
      for (const Json& element : node.get_array()) pending.push_back(&element);
    }
    if (!node.is_object()) continue;
    for (const auto& entry : node.get_object()) pending.push_back(&entry.value());

    if (const Json* map = findMember(node, "cte_map")) {
      for (const Json& cte : listAt(*map, "map")) ctes.insert(lowerCase(textAt(cte, "key")));
    }
    const Json* type = findMember(node, "type");
    const std::string_view kind = type != nullptr && type->is_string() ? textOf(*type) : "";
    if (kind != "BASE_TABLE" && kind != "TABLE_FUNCTION") continue;
    if (auto item = locate(node, kind == "TABLE_FUNCTION", tokens)) items.push_back(*item);
  }
  std::erase_if(items, [&](const FromItem& item) {
    return !item.isCall && ctes.contains(lowerCase(item.name));
  });
  std::ranges::sort(items, {}, &FromItem::firstToken);
  return items;
}

std::string replaceFromItems(const std::string& query, const Tokens& tokens,
                             const std::vector<FromItem>& items,
                             const std::vector<std::string>& replacements) {
  std::string result;
  size_t copied = 0;
  for (size_t i = 0; i < items.size(); ++i) {
    const size_t begin = tokens[items[i].firstToken].begin;
    if (replacements[i].empty() || begin < copied) continue;
    result += concat(query.substr(copied, begin - copied), ' ', replacements[i],
                     items[i].hasAlias ? "" : " AS " + quoteName(defaultAlias(items[i])), ' ');
    copied = tokens[items[i].lastToken].end;
  }
  return result + query.substr(copied);
}

}  // namespace kiln
