#include <algorithm>
#include <numeric>

#include "QueryEngine/Import/Builder/Binder.h"
#include "QueryEngine/Import/Substrait/Substrait.h"
#include "QueryEngine/Optimizer/Nodes.h"
#include "QueryEngine/Plan/PlanJson.h"
#include "QueryEngine/Plan/TypeNames.h"
#include "Shared/Limits.h"
#include "Shared/Text.h"

namespace kiln {
namespace {

using Draft = QueryPlan::Draft;
using Computed = std::vector<Compute::Definition>;
using optimizer::computed;

void addOperator(Plan& plan, Node::Operator op) {
  plan.root = makeNode(std::move(op), std::move(plan.root));
}

/// The columns that a step yields.
struct OutputList {
  std::vector<Plan::Output> outputs;
  std::vector<std::string> qualifiers;

  void add(std::pair<std::string, std::string> name, ColumnId column) {
    outputs.push_back({std::move(name.first), column});
    qualifiers.push_back(std::move(name.second));
  }

  void replaceThoseOf(Draft& draft) {
    draft.document.plan.outputs = std::move(outputs);
    draft.qualifiers = std::move(qualifiers);
  }
};

/// A column with that value: the one it refers to, or a new one of `added`.
ColumnId columnFor(Plan& plan, const ExprPtr& value, const std::string& name, Computed& added) {
  if (value->isColumn()) return value->column;
  return added.emplace_back(plan.addColumn(name, value->type), value).column;
}

Computed computeOutputs(Plan& plan, const Binder& binder, const std::vector<Expression>& values,
                        OutputList& list) {
  Computed added;
  for (const Expression& each : values) {
    const ExprPtr value = binder.value(each);
    const auto name = binder.nameOf(each, *value);
    list.add(name, columnFor(plan, value, name.first, added));
  }
  return added;
}

/// Collects the window functions that a binder meets.
class Windows {
 public:
  Windows(Binder& binder, Plan& plan) : plan_(plan) {
    binder.onWindow = [this, &binder](const Expression& expression) {
      auto [single, type] = binder.window(expression);
      Aggregate::Function& function = single.functions[0].call;
      const ColumnId column = function.column = plan_.addColumn(function.name, type);
      singles_.push_back(std::move(single));
      return plan_.ref(column);
    };
  }
  Windows(const Windows&) = delete;
  Windows& operator=(const Windows&) = delete;

  void addToPlan() { plan_.root = stackWindows(std::move(plan_.root), std::move(singles_), plan_); }

 private:
  Plan& plan_;
  std::vector<Window> singles_;
};

QueryPlan projected(std::string_view step, Draft draft, OutputList list,
                    const std::vector<Expression>& values) {
  Plan& plan = draft.document.plan;
  Binder binder(step, draft);
  Windows windows(binder, plan);
  Computed added = computeOutputs(plan, binder, values, list);
  windows.addToPlan();
  plan.root = computed(std::move(plan.root), std::move(added));
  list.replaceThoseOf(draft);
  return QueryPlan(std::move(draft));
}

/// A plan that yields the columns which `leaf` defines.
QueryPlan startingAt(Draft draft, Node::Operator leaf) {
  Plan& plan = draft.document.plan;
  plan.root = makeNode(std::move(leaf));
  for (const Field& field : plan.columns)
    plan.outputs.push_back({field.name, static_cast<ColumnId>(plan.outputs.size())});
  draft.qualifiers.resize(plan.outputs.size());
  return QueryPlan(std::move(draft));
}

std::vector<Field> fieldsOf(std::string_view step, const std::vector<ColumnDescription>& columns) {
  std::vector<Field> fields;
  for (const auto& [name, type] : columns) {
    try {
      fields.push_back({name, parseType(type)});
    } catch (const InputError& error) {
      throw InputError(concat(step, ": column \"", name, "\": ", error.what()));
    }
  }
  return fields;
}

std::vector<GroupingSet> checkedSets(const GroupingSets& sets, size_t keys, const Binder& binder) {
  if (sets.empty() || sets.size() > kMaxGroupingSets)
    binder.fail(concat("there must be 1 to ", kMaxGroupingSets, " grouping sets"));
  std::vector<GroupingSet> checked;
  for (const std::vector<size_t>& given : sets) {
    const GroupingSet& set = checked.emplace_back(given.begin(), given.end());
    if (!set.empty() && *set.rbegin() >= keys)
      binder.fail(concat("a grouping set has key ", *set.rbegin(), " of ", keys));
  }
  return checked;
}

std::vector<size_t> firstKeys(size_t count) {
  std::vector<size_t> keys(count);
  std::iota(keys.begin(), keys.end(), 0);
  return keys;
}

}  // namespace

GroupingSets dsl::rollup(size_t keys) {
  if (keys >= kMaxGroupingSets)
    throw InputError(concat("A rollup has fewer than ", kMaxGroupingSets, " keys"));
  GroupingSets sets;
  for (size_t count = keys + 1; count-- > 0;) sets.push_back(firstKeys(count));
  return sets;
}

GroupingSets dsl::cube(size_t keys) {
  GroupingSets sets(1);
  for (size_t key = 0; key < keys; ++key) {
    if (2 * sets.size() > kMaxGroupingSets)
      throw InputError(concat("A cube has at most ", key, " keys"));
    for (std::vector<size_t>& set : GroupingSets(sets))
      sets.emplace_back(std::move(set)).push_back(key);
  }
  return sets;
}

QueryPlan scanOf(TableSchema table) {
  Draft draft{.qualifiers = std::vector(table.fields.size(), table.name)};
  draft.document.plan.columns = table.fields;
  Scan scan{.table = 0};
  for (ColumnId column = 0; column < table.fields.size(); ++column)
    scan.columns.push_back({column, column});
  draft.document.tables.push_back(std::move(table));
  return startingAt(std::move(draft), std::move(scan));
}

QueryPlan::QueryPlan(Draft draft) {
  Plan& plan = draft.document.plan;
  forEachNode(plan, [&](Node& node) { drawRandomBits(node, plan); });
  draft.document.check();
  draft_ = std::make_shared<const Draft>(std::move(draft));
}

QueryPlan QueryPlan::scan(std::string_view table, const std::vector<ColumnDescription>& columns) {
  return scanOf({std::string(table), fieldsOf("scan", columns)});
}

QueryPlan QueryPlan::values(const std::vector<ColumnDescription>& columns,
                            const std::vector<std::vector<Expression>>& rows) {
  Draft draft;
  Plan& plan = draft.document.plan;
  Values values;
  for (const auto& [name, type] : fieldsOf("values", columns))
    values.columns.push_back(plan.addColumn(name, type));
  const Binder binder("values", draft);
  for (const std::vector<Expression>& row : rows) {
    if (row.size() != columns.size())
      binder.fail(concat("a row has ", row.size(), " values for ", columns.size(), " columns"));
    std::vector<ExprPtr>& cells = values.rows.emplace_back(binder.values(row));
    for (size_t i = 0; i < cells.size(); ++i) cells[i] = castTo(cells[i], plan.columns[i].type);
  }
  return startingAt(std::move(draft), std::move(values));
}

QueryPlan QueryPlan::series(std::string_view column, int64_t start, uint64_t count, int64_t step) {
  Draft draft;
  const ColumnId id = draft.document.plan.addColumn(std::string(column), TypeId::Int64);
  return startingAt(std::move(draft), Series{id, start, step, count});
}

QueryPlan QueryPlan::fromJson(std::string_view json) {
  Draft draft{planFromJson(json)};
  draft.qualifiers.resize(draft.document.plan.outputs.size());
  return QueryPlan(std::move(draft));
}

QueryPlan QueryPlan::fromSubstrait(std::string_view plan) {
  Draft draft{importSubstrait(plan).document};
  draft.qualifiers.resize(draft.document.plan.outputs.size());
  return QueryPlan(std::move(draft));
}

std::string QueryPlan::toJson() const {
  return planToJson(draft_->document.plan, draft_->document.tables);
}

std::vector<ColumnDescription> QueryPlan::columns() const {
  const Plan& plan = draft_->document.plan;
  std::vector<ColumnDescription> columns;
  for (const auto& [name, column] : plan.outputs) {
    columns.push_back({name, plan.columns[column].type.name()});
  }
  return columns;
}

std::string QueryPlan::toString() const {
  std::vector<std::string> names;
  for (const TableSchema& table : draft_->document.tables) names.push_back(table.name);
  return describe(draft_->document.plan, names);
}

QueryPlan QueryPlan::as(std::string_view alias) const {
  Draft draft = draft_->clone();
  std::ranges::fill(draft.qualifiers, alias);
  return QueryPlan(std::move(draft));
}

QueryPlan QueryPlan::filter(const Expression& condition) const {
  Draft draft = draft_->clone();
  Filter filter;
  Binder binder("filter", draft);
  Windows windows(binder, draft.document.plan);
  splitConjunction(binder.condition(condition), filter.conditions);
  windows.addToPlan();
  addOperator(draft.document.plan, std::move(filter));
  return QueryPlan(std::move(draft));
}

QueryPlan QueryPlan::select(const std::vector<Expression>& values) const {
  return projected("select", draft_->clone(), {}, values);
}

QueryPlan QueryPlan::extend(const std::vector<Expression>& values) const {
  return projected("extend", draft_->clone(), {draft_->document.plan.outputs, draft_->qualifiers},
                   values);
}

QueryPlan QueryPlan::unnest(const std::vector<Expression>& lists) const {
  Draft draft = draft_->clone();
  Plan& plan = draft.document.plan;
  const Binder binder("unnest", *draft_);
  if (lists.empty()) binder.fail("it needs a list");
  Unnest unnest;
  for (const Expression& each : lists) {
    const ExprPtr list = binder.value(each);
    const std::string name = binder.nameOf(each, *list).first;
    if (list->type.id() != TypeId::List && list->type.id() != TypeId::Array)
      binder.fail(concat(name, " is ", list->type.name(), ", not a list"));
    const std::string own = each.syntax().alias.value_or(concat("unnest(", name, ')'));
    unnest.lists.push_back({plan.addColumn(own, list->type.element()), list});
    plan.outputs.push_back({own, unnest.lists.back().column});
    draft.qualifiers.emplace_back();
  }
  addOperator(plan, std::move(unnest));
  return QueryPlan(std::move(draft));
}

QueryPlan QueryPlan::groupBy(const std::vector<Expression>& keys,
                             const std::vector<Expression>& values) const {
  return groupBy(keys, values, {firstKeys(keys.size())});
}

QueryPlan QueryPlan::groupBy(const std::vector<Expression>& keys,
                             const std::vector<Expression>& values,
                             const GroupingSets& sets) const {
  Draft draft = draft_->clone();
  Plan& plan = draft.document.plan;
  const Binder rows("groupBy", *draft_);
  const std::vector<GroupingSet> checked = checkedSets(sets, keys.size(), rows);
  Aggregate aggregate;
  OutputList list;
  for (const Expression& key : keys) {
    const ExprPtr value = rows.value(key);
    const auto name = rows.nameOf(key, *value);
    aggregate.keys.push_back({plan.addColumn(name.first, value->type), value});
    list.add(name, aggregate.keys.back().column);
  }

  OutputList(list).replaceThoseOf(draft);
  Binder groups("groupBy, outside an aggregate", draft);
  groups.onAggregate = [&](const Expression& expression) {
    auto [function, type] = rows.aggregate(expression);
    const ExprPtr shape = call(function.name, type, function.args);
    function.column = plan.addColumn(rows.nameOf(expression, *shape).first, type);
    return plan.ref(aggregate.functions.emplace_back(std::move(function)).column);
  };
  Columns labels;
  std::vector<std::vector<size_t>> labelKeys;
  groups.onGrouping = [&](const Expression& expression) {
    std::vector<size_t>& positions = labelKeys.emplace_back();
    for (const ExprPtr& value : Binder("grouping", draft).values(expression.syntax().args)) {
      if (!value->isColumn()) groups.fail("grouping() takes the names of keys");
      positions.push_back(
          std::ranges::find(aggregate.keys, value->column, &Aggregate::Key::column) -
          aggregate.keys.begin());
    }
    return plan.ref(labels.emplace_back(plan.addColumn("grouping", TypeId::Int64)));
  };
  Windows windows(groups, plan);
  Computed added = computeOutputs(plan, groups, values, list);
  addOperator(plan, std::move(aggregate));
  if (checked.size() > 1 || checked[0].size() < keys.size() || !labels.empty()) {
    const auto labelsOf = [&](size_t set) {
      std::vector<ExprPtr> bits;
      for (const auto& positions : labelKeys) bits.push_back(groupingBits(positions, checked[set]));
      return bits;
    };
    plan.root = groupBySets(std::move(plan.root), checked, labels, labelsOf, plan);
  }
  windows.addToPlan();
  plan.root = computed(std::move(plan.root), std::move(added));
  list.replaceThoseOf(draft);
  return QueryPlan(std::move(draft));
}

QueryPlan QueryPlan::orderBy(const std::vector<Expression>& keys) const {
  if (keys.empty()) return *this;
  Draft draft = draft_->clone();
  Binder binder("orderBy", draft);
  Windows windows(binder, draft.document.plan);
  Sort sort{binder.sortKeys(keys)};
  windows.addToPlan();
  addOperator(draft.document.plan, std::move(sort));
  return QueryPlan(std::move(draft));
}

QueryPlan QueryPlan::limit(uint64_t count, uint64_t offset) const {
  Draft draft = draft_->clone();
  addOperator(draft.document.plan, Limit{offset, count});
  return QueryPlan(std::move(draft));
}

QueryPlan QueryPlan::offset(uint64_t rows) const {
  Draft draft = draft_->clone();
  addOperator(draft.document.plan, Limit{rows});
  return QueryPlan(std::move(draft));
}

QueryPlan QueryPlan::distinct() const {
  Draft draft = draft_->clone();
  draft.put(deduplicate(draft.take(), draft.document.plan));
  return QueryPlan(std::move(draft));
}

QueryPlan QueryPlan::distinctOn(const std::vector<Expression>& keys,
                                const std::vector<Expression>& order) const {
  Draft draft = draft_->clone();
  const Binder binder("distinctOn", *draft_);
  if (keys.empty()) binder.fail("it needs a key");
  draft.put(
      deduplicate(draft.take(), binder.values(keys), binder.sortKeys(order), draft.document.plan));
  return QueryPlan(std::move(draft));
}

}  // namespace kiln
