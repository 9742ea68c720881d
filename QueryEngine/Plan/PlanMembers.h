#pragma once

#include <array>
#include <string_view>

#include "QueryEngine/Plan/Plan.h"

// The members of each part of a plan, under their names in JSON, for code that reads, writes or
// renumbers them all. What the optimizer adds is left out: it is proved again from the data.
//
// A visitor has `required(name, member)` and `optional(name, member)`, the second for a member that
// may keep its default. Every uint32_t is a `ColumnId`.

namespace kiln {

constexpr auto enumerators(JoinKind) {
  return std::to_array<std::string_view>({"inner", "left", "right", "full", "single", "semi",
                                          "anti", "right_semi", "right_anti", "mark"});
}
constexpr auto enumerators(Window::Unit) {
  return std::to_array<std::string_view>({"rows", "range", "groups"});
}
constexpr auto enumerators(Window::Exclusion) {
  return std::to_array<std::string_view>({"none", "current_row", "group", "ties"});
}
constexpr auto enumerators(Window::Bound::Kind) {
  return std::to_array<std::string_view>({"unbounded", "preceding", "current", "following"});
}

void members(auto& visit, Field& field) {
  visit.required("name", field.name);
  visit.required("type", field.type);
}

void members(auto& visit, Plan::Output& output) {
  visit.required("name", output.name);
  visit.required("column", output.column);
}

void members(auto& visit, Scan::Binding& binding) {
  visit.required("field", binding.field);
  visit.required("column", binding.column);
}

void members(auto& visit, Scan& scan) {
  visit.required("table", scan.table);
  visit.required("columns", scan.columns);
}

void members(auto& visit, SharedScan::Binding& binding) {
  visit.required("source", binding.source);
  visit.required("column", binding.column);
}

void members(auto& visit, SharedScan& scan) {
  visit.required("index", scan.index);
  visit.required("columns", scan.columns);
}

void members(auto& visit, Values& values) {
  visit.required("columns", values.columns);
  visit.required("rows", values.rows);
}

void members(auto& visit, Series& series) {
  visit.required("column", series.column);
  visit.required("start", series.start);
  visit.required("step", series.step);
  visit.required("count", series.count);
}

void members(auto& visit, Filter& filter) { visit.required("conditions", filter.conditions); }

void members(auto& visit, Compute::Definition& definition) {
  visit.required("column", definition.column);
  visit.required("value", definition.value);
}

void members(auto& visit, Compute& compute) { visit.required("definitions", compute.definitions); }

void members(auto& visit, Aggregate::Key& key) {
  visit.required("column", key.column);
  visit.required("value", key.value);
}

void members(auto& visit, Aggregate::Function& function) {
  visit.required("column", function.column);
  visit.required("name", function.name);
  visit.optional("args", function.args);
  visit.optional("distinct", function.distinct);
  visit.optional("filter", function.filter);
}

void members(auto& visit, Aggregate& aggregate) {
  visit.optional("keys", aggregate.keys);
  visit.optional("functions", aggregate.functions);
}

void members(auto& visit, Join::Key& key) {
  visit.required("probe", key.probe);
  visit.required("build", key.build);
  visit.optional("null_safe", key.nullSafe);
}

void members(auto& visit, Join& join) {
  visit.required("kind", join.kind);
  visit.optional("keys", join.keys);
  visit.optional("conditions", join.conditions);
  if (join.kind != JoinKind::Mark) return;
  visit.required("mark", join.mark);
  visit.optional("mark_condition", join.markCondition);
}

void members(auto& visit, Sort::Key& key) {
  visit.required("value", key.value);
  visit.optional("descending", key.descending);
  visit.optional("nulls_first", key.nullsFirst);
}

void members(auto& visit, Sort& sort) {
  visit.required("keys", sort.keys);
  visit.optional("limit", sort.limit);
}

void members(auto& visit, Limit& limit) {
  visit.optional("offset", limit.offset);
  visit.optional("count", limit.count);
}

void members(auto& visit, UnionAll& all) {
  visit.required("columns", all.columns);
  visit.required("sources", all.sources);
}

void members(auto& visit, Window::Bound& bound) {
  visit.required("kind", bound.kind);
  visit.optional("unit", bound.unit);
  visit.optional("value", bound.value);
}

void members(auto& visit, Window::Extent& frame) {
  visit.required("start", frame.start);
  visit.required("end", frame.end);
  visit.optional("exclusion", frame.exclusion);
}

void members(auto& visit, Window::Function& function) {
  members(visit, function.call);
  visit.optional("frame", function.frame);
  visit.optional("ignore_nulls", function.ignoreNulls);
}

void members(auto& visit, Window& window) {
  visit.optional("partition", window.partition);
  visit.optional("order", window.order);
  visit.required("functions", window.functions);
}

void members(auto& visit, AsofJoin& join) {
  visit.optional("keys", join.keys);
  visit.required("nearest", join.nearest);
  visit.optional("keeps_unmatched", join.keepsUnmatched);
}

void members(auto& visit, Unnest& unnest) { visit.required("lists", unnest.lists); }

void members(auto& visit, Draw& draw) { visit.required("columns", draw.columns); }

void members(auto& visit, Recursion& recursion) {
  visit.required("id", recursion.id);
  visit.required("columns", recursion.columns);
  visit.required("values", recursion.values);
}

void members(auto& visit, WorkingRows& rows) {
  visit.required("recursion", rows.recursion);
  visit.required("columns", rows.columns);
  visit.optional("of_all_rounds", rows.ofAllRounds);
}

template <typename Wanted>
struct MemberSearch {
  FunctionRef<void(Wanted&)> visit;

  void required(std::string_view, auto& member) { search(member); }
  void optional(std::string_view, auto& member) { search(member); }

  void search(Wanted& member) { visit(member); }
  template <typename Item>
  void search(std::vector<Item>& items) {
    for (Item& item : items) search(item);
  }
  void search(auto& other) {
    if constexpr (requires { members(*this, other); }) members(*this, other);
  }
};

/// Calls `visit` for each member of that type in the node's own operator, however deep.
template <typename Wanted>
void forEachMember(Node& node, FunctionRef<void(Wanted&)> visit) {
  std::visit([&](auto& op) { MemberSearch<Wanted>{visit}.search(op); }, node.op);
}

}  // namespace kiln
