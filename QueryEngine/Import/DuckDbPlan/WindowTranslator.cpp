#include <array>
#include <boost/json/object.hpp>

#include "QueryEngine/Import/DuckDbPlan/Relation.h"
#include "Shared/Text.h"

namespace kiln {
namespace {

template <typename Meaning, size_t kCount>
Meaning meaningOf(std::string_view word,
                  const std::array<std::pair<std::string_view, Meaning>, kCount>& words) {
  for (const auto& [theirs, ours] : words) {
    if (word == theirs) return ours;
  }
  unsupported(concat(word, " in a window"));
}

Window::Bound translateEdge(const Json& expr, std::string_view side, const Plan& plan,
                            const Columns& input) {
  using enum Window::Bound::Kind;
  using enum Window::Unit;
  using Meaning = std::pair<Window::Bound::Kind, Window::Unit>;
  static constexpr std::array<std::pair<std::string_view, Meaning>, 11> kBounds{
      {{"UNBOUNDED_PRECEDING", {Unbounded, Rows}},
       {"UNBOUNDED_FOLLOWING", {Unbounded, Rows}},
       {"CURRENT_ROW_ROWS", {Current, Rows}},
       {"CURRENT_ROW_RANGE", {Current, Range}},
       {"CURRENT_ROW_GROUPS", {Current, Range}},
       {"EXPR_PRECEDING_ROWS", {Preceding, Rows}},
       {"EXPR_PRECEDING_RANGE", {Preceding, Range}},
       {"EXPR_PRECEDING_GROUPS", {Preceding, Groups}},
       {"EXPR_FOLLOWING_ROWS", {Following, Rows}},
       {"EXPR_FOLLOWING_RANGE", {Following, Range}},
       {"EXPR_FOLLOWING_GROUPS", {Following, Groups}}}};
  const auto [kind, unit] = meaningOf(textAt(expr, side), kBounds);
  if (kind == Unbounded || kind == Current) return {kind, unit};
  return {kind, unit, translateExpr(member(expr, concat(side, "_expr")), plan, input)};
}

Window::Extent translateExtent(const Json& expr, const Plan& plan, const Columns& input) {
  using enum Window::Exclusion;
  static constexpr std::array<std::pair<std::string_view, Window::Exclusion>, 4> kExclusions{
      {{"NO_OTHER", None}, {"CURRENT_ROW", CurrentRow}, {"GROUP", Group}, {"TIES", Ties}}};
  return {translateEdge(expr, "start", plan, input), translateEdge(expr, "end", plan, input),
          meaningOf(textAt(expr, "exclude_clause"), kExclusions)};
}

/// The call as DuckDB would describe it in a grouping.
Json asGroupedCall(const Json& expr) {
  boost::json::object call;
  for (const char* key : {"return_type", "children", "name", "arguments", "original_arguments",
                          "catalog_name", "schema_name", "has_serialize", "function_data"}) {
    if (const Json* value = findMember(expr, key)) call[key] = *value;
  }
  if (const Json* filter = findMember(expr, "filters")) call["filter"] = *filter;
  call["aggregate_type"] = flagAt(expr, "distinct") ? "DISTINCT" : "NON_DISTINCT";
  if (!listAt(expr, "arg_orders").empty()) {
    call["order_bys"] = boost::json::object{{"orders", member(expr, "arg_orders")}};
  }
  return call;
}

std::pair<Aggregate::Function, Type> translateWindowCall(const Json& expr, const Plan& plan,
                                                         const Columns& input) {
  const std::string_view type = textAt(expr, "type");
  if (type == "WINDOW_AGGREGATE") {
    auto result = translateAggregate(asGroupedCall(expr), plan, input);
    if (result.first.name == "count" && result.first.args.empty()) result.first.name = kCountRows;
    return result;
  }
  const std::string_view name = type.substr(type.find('_') + 1);
  Aggregate::Function call{.name = name == "RANK_DENSE" ? "dense_rank" : lowerCase(name)};
  if (Window::Function{call}.isAggregate()) unsupported(concat("the window function ", call.name));
  if (!listAt(expr, "arg_orders").empty()) unsupported(concat("ORDER BY inside ", call.name));
  if (flagAt(expr, "distinct") || findMember(expr, "filters") != nullptr) {
    unsupported(concat("DISTINCT or FILTER on ", call.name));
  }
  for (const Json& arg : listAt(expr, "children")) {
    call.args.push_back(translateExpr(arg, plan, input));
  }
  const Json* offset = findMember(expr, "offset_expr");
  const Json* otherwise = findMember(expr, "default_expr");
  if (offset != nullptr || otherwise != nullptr) {
    call.args.push_back(offset != nullptr ? translateExpr(*offset, plan, input)
                                          : literal(Int128{1}, TypeId::Int64));
  }
  if (otherwise != nullptr) call.args.push_back(translateExpr(*otherwise, plan, input));
  return {std::move(call), translateType(member(expr, "return_type"))};
}

}  // namespace

Window translateWindowExpr(const Json& expr, Plan& plan, const Columns& input) {
  allowOnly(
      expr, "a window function",
      {"expression_class", "type", "alias", "query_location", "return_type", "children", "name",
       "arguments", "original_arguments", "catalog_name", "schema_name", "has_serialize",
       "function_data"},
      {"partitions", "orders", "filters", "ignore_nulls", "start", "end", "start_expr", "end_expr",
       "offset_expr", "default_expr", "exclude_clause", "distinct", "arg_orders"});
  Window window{.order = translateOrder(listAt(expr, "orders"), plan, input)};
  for (const Json& key : listAt(expr, "partitions")) {
    window.partition.push_back(translateExpr(key, plan, input));
  }
  auto [call, type] = translateWindowCall(expr, plan, input);
  call.column = plan.addColumn(call.name, type);
  const Window::Function& function = window.functions.emplace_back(
      std::move(call), translateExtent(expr, plan, input), flagAt(expr, "ignore_nulls"));
  for (const Window::Bound& bound : {function.frame.start, function.frame.end}) {
    if (!bound.value || bound.unit != Window::Unit::Range) continue;
    if (window.order.size() != 1 || window.order[0].value->type != bound.value->type ||
        bound.value->type.isString()) {
      unsupported(concat("a RANGE frame that ends at a ", bound.value->type.name()));
    }
  }
  return window;
}

Relation translateWindows(const Json& op, Relation input, Plan& plan) {
  allowOnly(op, "a window", kOperatorKeys, {"window_index", "expressions"});
  Columns columns = input.columns;
  std::vector<Window> singles;
  for (const Json& expr : listAt(op, "expressions")) {
    singles.push_back(translateWindowExpr(expr, plan, input.columns));
    columns.push_back(singles.back().functions[0].call.column);
  }
  return {stackWindows(std::move(input.node), std::move(singles), plan), std::move(columns)};
}

}  // namespace kiln
