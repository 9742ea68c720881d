#include "QueryEngine/Optimizer/RowProver.h"

#include <iterator>

namespace kiln::optimizer {
namespace {

bool reaches(const RowFacts& facts, ColumnSet known, const ColumnSet& goal,
             const ColumnSet& nonNull) {
  for (bool grew = true; grew && !known.contains(goal);) {
    grew = false;
    for (const RowFacts::Dependency& rule : facts.dependencies) {
      if (!known.contains(rule.from) || known.contains(rule.to)) continue;
      if (rule.unlessNull && !nonNull.contains(rule.from)) continue;
      if (rule.ifUnique != nullptr && !rule.ifUnique->isUnique()) continue;
      known.add(rule.to);
      grew = true;
    }
  }
  return known.contains(goal);
}

void addEquality(RowFacts& facts, const Expr& a, const Expr& b) {
  if (const ColumnSet to = fixedBy(b); !to.empty())
    facts.dependencies.push_back({columnsOf(a), to});
  if (const ColumnSet to = fixedBy(a); !to.empty())
    facts.dependencies.push_back({columnsOf(b), to});
}

void addCondition(RowFacts& facts, const Expr& condition) {
  facts.nonNull.add(rejectedColumns(condition));
  if (callsAny(condition, {"=", "not_distinct"})) {
    addEquality(facts, *condition.args[0], *condition.args[1]);
  }
}

void addDefinition(RowFacts& facts, ColumnId column, const Expr& value) {
  if (isNeverNull(value, facts.nonNull)) facts.nonNull.add(column);
  addEquality(facts, value, *columnRef(column, value.type));
}

/// Keeps what still holds among rows of which some are all NULLs.
void pad(RowFacts& facts) {
  std::erase_if(facts.dependencies, [](const auto& rule) { return rule.from.empty(); });
  for (RowFacts::Dependency& rule : facts.dependencies) {
    const bool tellsPaddingApart =
        rule.unlessNull ? facts.nonNull.contains(rule.from) : facts.nonNull.intersects(rule.from);
    rule.unlessNull = !tellsPaddingApart;
  }
  facts.nonNull = {};
}

void absorb(RowFacts& facts, RowFacts other) {
  facts.nonNull.add(other.nonNull);
  facts.identity.add(other.identity);
  std::ranges::move(other.dependencies, std::back_inserter(facts.dependencies));
}

/// What a probe row's only partner, or the lack of one, depends on.
RowFacts::Dependency lookupDependency(const Node& node, const RowFacts& build) {
  RowFacts::Dependency rule{.to = columnsOf(*node.inputs[1])};
  rule.to.add(build.identity);
  forEachExpr(node, [&](const ExprPtr& expr) { rule.from.add(*expr); });
  rule.from.keepOnly(columnsOf(*node.inputs[0]));
  return rule;
}

bool yieldsAtMostOneRow(const Node& node) {
  if (const auto* values = node.as<Values>()) return values->rows.size() <= 1;
  if (const auto* limit = node.as<Limit>()) return limit->count.value_or(2) <= 1;
  if (const auto* sort = node.as<Sort>()) return sort->limit.value_or(2) <= 1;
  return false;
}

}  // namespace

bool RowFacts::determines(const ColumnSet& from, const ColumnSet& to) const {
  return reaches(*this, from, to, nonNull);
}

bool RowFacts::isUniqueBuild(std::span<const Join::Key> keys) const {
  ColumnSet fixed;
  ColumnSet present = nonNull;
  for (const Join::Key& key : keys) {
    fixed.add(fixedBy(*key.build));
    if (!key.nullSafe) present.add(strictColumns(*key.build));
  }
  return reaches(*this, fixed, identity, present);
}

ColumnSet fixedBy(const Expr& key) {
  if (key.isCall("cast") && key.type.isInteger() && key.args[0]->type.isInteger()) {
    return fixedBy(*key.args[0]);
  }
  return key.isColumn() && key.type.equalMeansSame() ? ColumnSet{key.column} : ColumnSet{};
}

RowFacts RowProver::factsOf(const Node& node) {
  nextImaginary_ = static_cast<ColumnId>(plan_.columns.size());
  return derive(node);
}

RowFacts RowProver::derive(const Node& node) {
  if (node.as<Scan>()) return ofScan(node);
  if (node.as<SharedScan>()) return ofSharedScan(node);
  if (node.as<Aggregate>()) return ofAggregate(node);
  if (node.as<Join>()) return ofJoin(node);

  const bool passesRowsOn = !node.inputs.empty() && yieldsInput(node, 0);
  RowFacts facts = passesRowsOn ? derive(*node.inputs[0]) : ofNewRows(node);
  if (node.as<Unnest>()) {
    facts.identity.add(nextImaginary_);
    facts.nonNull.add(nextImaginary_++);
  }
  if (yieldsAtMostOneRow(node)) facts.dependencies.push_back({{}, facts.identity});
  if (const auto* filter = node.as<Filter>()) {
    for (const ExprPtr& condition : filter->conditions) addCondition(facts, *condition);
  } else if (const auto* compute = node.as<Compute>()) {
    for (const auto& [column, value] : compute->definitions) addDefinition(facts, column, *value);
  } else if (const auto* series = node.as<Series>()) {
    facts.nonNull.add(series->column);
    if (series->step != 0) facts.dependencies.push_back({{series->column}, facts.identity});
  }
  return facts;
}

/// Gives the node's rows a number, which determines the columns that it defines.
RowFacts RowProver::ofNewRows(const Node& node) {
  const ColumnSet number{nextImaginary_++};
  ColumnSet columns;
  forEachDefinition(node, [&](ColumnId column) { columns.add(column); });
  return {.nonNull = number, .identity = number, .dependencies = {{number, columns}}};
}

RowFacts RowProver::ofScan(const Node& node) {
  const Scan& scan = *node.as<Scan>();
  RowFacts facts = ofNewRows(node);
  for (const auto& [field, id] : scan.columns) {
    const ColumnPtr column = tables_[scan.table]->column(field);
    if (column->statistics().nulls == 0) facts.nonNull.add(id);
    if (column->looksUnique()) facts.dependencies.push_back({{id}, facts.identity, true, &*column});
  }
  return facts;
}

RowFacts RowProver::ofSharedScan(const Node& node) {
  const SharedScan& scan = *node.as<SharedScan>();
  const SharedFacts& shared = sharedFacts(scan.index);
  RowFacts facts = ofNewRows(node);
  ColumnSet read;
  for (const auto& [source, column] : scan.columns) {
    read.add(source);
    if (shared.nonNull.contains(source)) facts.nonNull.add(column);
  }
  for (const ColumnSet& key : shared.keys) {
    if (!read.contains(key)) continue;
    ColumnSet renamed;
    for (const auto& [source, column] : scan.columns) {
      if (key.contains(source)) renamed.add(column);
    }
    facts.dependencies.push_back({renamed, facts.identity});
  }
  return facts;
}

/// Only keys are kept: each reader has rows of its own, so it would need a copy of everything else.
const RowProver::SharedFacts& RowProver::sharedFacts(size_t index) {
  if (const auto found = shared_.find(index); found != shared_.end()) return found->second;
  const Node& node = *plan_.shared[index];
  const RowFacts facts = derive(node);
  SharedFacts shared{.nonNull = facts.nonNull};
  ColumnSet minimal(node.output);
  for (const ColumnId column : node.output) {
    if (facts.isUnique({column})) shared.keys.push_back({column});
    minimal.remove(column);
    if (!facts.isUnique(minimal)) minimal.add(column);
  }
  if (facts.isUnique(minimal)) shared.keys.push_back(minimal);
  return shared_[index] = std::move(shared);
}

/// The input's columns live on unseen, as those of one row from each group.
RowFacts RowProver::ofAggregate(const Node& node) {
  const Aggregate& aggregate = *node.as<Aggregate>();
  RowFacts facts = ofNewRows(node);
  if (!aggregate.keys.empty()) {
    RowFacts input = derive(*node.inputs[0]);
    input.identity = {};
    absorb(facts, std::move(input));
  }
  ColumnSet keys;
  for (const Aggregate::Key& key : aggregate.keys) {
    if (!key.dependent) keys.add(key.column);
    if (key.value->type.equalMeansSame()) addDefinition(facts, key.column, *key.value);
  }
  facts.dependencies.push_back({keys, facts.identity});
  for (const auto& function : aggregate.functions) {
    if (hasFact(function, Fact::Counts)) facts.nonNull.add(function.column);
  }
  return facts;
}

RowFacts RowProver::ofJoin(const Node& node) {
  const Join& join = *node.as<Join>();
  if (!yieldsInput(node, 0) || !yieldsInput(node, 1)) {
    const size_t kept = yieldsInput(node, 0) ? 0 : 1;
    RowFacts facts = derive(*node.inputs[kept]);
    if (ignoresUnmatched(join.kind, kept)) {
      ColumnSet rejected = rejectedColumns(join);
      rejected.keepOnly(columnsOf(*node.inputs[kept]));
      facts.nonNull.add(rejected);
    }
    if (join.kind == JoinKind::Mark && !join.markCondition) facts.nonNull.add(join.mark);
    return facts;
  }

  RowFacts facts = derive(*node.inputs[0]);
  RowFacts build = derive(*node.inputs[1]);
  if (join.kind == JoinKind::Single ||
      (join.kind == JoinKind::Left && build.isUniqueBuild(join.keys))) {
    facts.dependencies.push_back(lookupDependency(node, build));
  }
  if (padsInput(join.kind, 0)) pad(facts);
  if (padsInput(join.kind, 1)) pad(build);
  absorb(facts, std::move(build));
  if (join.kind == JoinKind::Inner) {
    for (const Join::Key& key : join.keys) addCondition(facts, *asCondition(key));
    for (const ExprPtr& condition : join.conditions) addCondition(facts, *condition);
  }
  return facts;
}

}  // namespace kiln::optimizer
