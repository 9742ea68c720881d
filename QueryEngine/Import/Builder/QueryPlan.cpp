#include <algorithm>
#include <array>

#include "QueryEngine/Import/Builder/Binder.h"
#include "QueryEngine/Import/JoinOn.h"
#include "QueryEngine/Import/Substrait/Substrait.h"
#include "QueryEngine/Optimizer/Nodes.h"
#include "QueryEngine/Plan/PlanJson.h"
#include "QueryEngine/Plan/TypeNames.h"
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

QueryPlan projected(std::string_view step, Draft draft, OutputList list,
                    const std::vector<Expression>& values) {
  Plan& plan = draft.document.plan;
  Computed added = computeOutputs(plan, Binder(step, draft), values, list);
  plan.root = computed(std::move(plan.root), std::move(added));
  list.replaceThoseOf(draft);
  return QueryPlan(std::move(draft));
}

}  // namespace

QueryPlan scanOf(TableSchema table) {
  Draft draft{.qualifiers = std::vector(table.fields.size(), table.name)};
  Plan& plan = draft.document.plan;
  Scan scan{.table = 0};
  for (const Field& field : table.fields) {
    const ColumnId column = plan.addColumn(field.name, field.type);
    scan.columns.push_back({scan.columns.size(), column});
    plan.outputs.push_back({field.name, column});
  }
  plan.root = makeNode(std::move(scan));
  draft.document.tables.push_back(std::move(table));
  return QueryPlan(std::move(draft));
}

QueryPlan::QueryPlan(Draft draft) {
  draft.document.check();
  draft_ = std::make_shared<const Draft>(std::move(draft));
}

QueryPlan QueryPlan::scan(std::string_view table, const std::vector<ColumnDescription>& columns) {
  TableSchema schema{std::string(table)};
  for (const auto& [name, type] : columns) {
    try {
      schema.fields.push_back({name, parseType(type)});
    } catch (const InputError& error) {
      throw InputError(concat("scan: column \"", name, "\": ", error.what()));
    }
  }
  return scanOf(std::move(schema));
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
  splitConjunction(Binder("filter", draft).condition(condition), filter.conditions);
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

QueryPlan QueryPlan::join(const QueryPlan& right, const Expression& condition,
                          JoinType type) const {
  static constexpr std::array kKinds{JoinKind::Inner, JoinKind::Left, JoinKind::Right,
                                     JoinKind::Full,  JoinKind::Semi, JoinKind::Anti};
  Draft draft = draft_->clone();
  Plan& plan = draft.document.plan;
  auto [build, outputs] = draft.document.absorb(right.draft_->document.clone());
  std::ranges::move(outputs, std::back_inserter(plan.outputs));
  std::ranges::copy(right.draft_->qualifiers, std::back_inserter(draft.qualifiers));

  const ExprPtr test = Binder("join", draft).condition(condition);
  Join join = joinOn(kKinds.at(static_cast<size_t>(type)), test, *plan.root, *build);
  plan.root = makeNode(std::move(join), std::move(plan.root), std::move(build));
  if (!yieldsInput(*plan.root, 1)) {
    OutputList{draft_->document.plan.outputs, draft_->qualifiers}.replaceThoseOf(draft);
  }
  return QueryPlan(std::move(draft));
}

QueryPlan QueryPlan::groupBy(const std::vector<Expression>& keys,
                             const std::vector<Expression>& values) const {
  Draft draft = draft_->clone();
  Plan& plan = draft.document.plan;
  const Binder rows("groupBy", *draft_);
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
  Computed added = computeOutputs(plan, groups, values, list);
  addOperator(plan, std::move(aggregate));
  plan.root = computed(std::move(plan.root), std::move(added));
  list.replaceThoseOf(draft);
  return QueryPlan(std::move(draft));
}

QueryPlan QueryPlan::orderBy(const std::vector<Expression>& keys) const {
  if (keys.empty()) return *this;
  Draft draft = draft_->clone();
  const Binder binder("orderBy", draft);
  Sort sort;
  for (const Expression& key : keys) {
    sort.keys.push_back({binder.value(key), key.syntax().descending, key.syntax().nullsFirst});
  }
  addOperator(draft.document.plan, std::move(sort));
  return QueryPlan(std::move(draft));
}

QueryPlan QueryPlan::limit(uint64_t count, uint64_t offset) const {
  Draft draft = draft_->clone();
  addOperator(draft.document.plan, Limit{offset, count});
  return QueryPlan(std::move(draft));
}

QueryPlan QueryPlan::unionAll(const QueryPlan& other) const {
  Draft draft = draft_->clone();
  Plan& plan = draft.document.plan;
  const Binder binder("unionAll", draft);
  auto [second, secondOutputs] = draft.document.absorb(other.draft_->document.clone());
  if (secondOutputs.size() != plan.outputs.size()) {
    binder.fail(concat("one side has ", plan.outputs.size(), " columns, and the other ",
                       secondOutputs.size()));
  }

  UnionAll all{.sources = {{}, {}}};
  std::array<Computed, 2> casts;
  for (size_t i = 0; i < plan.outputs.size(); ++i) {
    auto& [name, column] = plan.outputs[i];
    const std::array<TypedOperand, 2> sides{
        {{plan.ref(column)}, {plan.ref(secondOutputs[i].column)}}};
    const std::optional<Type> type = commonType(sides);
    if (!type) {
      binder.fail(concat("column \"", name, "\" is ", sides[0].type().name(), " on one side, and ",
                         sides[1].type().name(), " on the other"));
    }
    for (size_t side = 0; side < 2; ++side) {
      all.sources[side].push_back(
          columnFor(plan, castTo(sides[side].expr, *type), name, casts[side]));
    }
    column = all.columns.emplace_back(plan.addColumn(name, *type));
  }
  plan.root = makeNode(std::move(all), computed(std::move(plan.root), casts[0]),
                       computed(std::move(second), casts[1]));
  return QueryPlan(std::move(draft));
}

}  // namespace kiln
