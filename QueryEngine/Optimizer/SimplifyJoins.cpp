#include "QueryEngine/Optimizer/ErrorProver.h"
#include "QueryEngine/Optimizer/Passes.h"
#include "QueryEngine/Optimizer/RowProver.h"

namespace kiln::optimizer {
namespace {

bool hasNullSafeKey(const Join& join) {
  return std::ranges::any_of(join.keys, &Join::Key::nullSafe);
}

ColumnSet nonNullInputs(const Node& node, RowProver& prover) {
  ColumnSet nonNull;
  for (const NodePtr& input : node.inputs) nonNull.add(prover.factsOf(*input).nonNull);
  return nonNull;
}

/// A part of a mark's condition that is never NULL is an ordinary condition.
void splitMarkCondition(Join& join, const ColumnSet& nonNull) {
  Conditions parts;
  splitConjunction(join.markCondition, parts);
  Conditions threeValued;
  for (const ExprPtr& part : parts) {
    (isNeverNull(*part, nonNull) ? join.conditions : threeValued).push_back(part);
  }
  if (threeValued.size() == parts.size()) return;
  if (threeValued.size() > 1) {
    join.markCondition = call("and", TypeId::Boolean, std::move(threeValued));
  } else {
    join.markCondition = threeValued.empty() ? nullptr : threeValued.front();
  }
}

void useAbsenceOfNulls(Node& node, RowProver& prover) {
  Join& join = *node.as<Join>();
  if (!hasNullSafeKey(join) && !join.markCondition) return;
  const ColumnSet nonNull = nonNullInputs(node, prover);
  for (Join::Key& key : join.keys) {
    if (isNeverNull(*key.probe, nonNull) || isNeverNull(*key.build, nonNull)) key.nullSafe = false;
  }
  if (join.markCondition) splitMarkCondition(join, nonNull);
}

void useUniqueBuild(NodePtr& node, RowProver& prover) {
  using enum JoinKind;
  Join& join = *node->as<Join>();
  if (join.kind != Single && join.kind != Semi && join.kind != Left) return;
  if (!prover.factsOf(*node->inputs[1]).isUniqueBuild(join.keys)) return;
  // As an inner join, either side can be built, and its keys are known equal to others.
  join.kind = join.kind == Semi ? Inner : Left;
  if (join.kind == Left && !columnsOf(*node->inputs[1]).intersects(ColumnSet(node->output))) {
    node = std::move(node->inputs[0]);
  }
}

bool isNotNullTest(const ExprPtr& condition) {
  return condition->isCall("not") && condition->args[0]->isCall("is_null") &&
         condition->args[0]->args[0]->isColumn();
}

void dropNeedlessNullTests(const Node& node, Conditions& conditions, RowProver& prover) {
  if (std::ranges::none_of(conditions, isNotNullTest)) return;
  const ColumnSet nonNull = nonNullInputs(node, prover);
  std::erase_if(conditions, [&](const ExprPtr& condition) {
    return isNotNullTest(condition) && nonNull.covers(*condition);
  });
}

/// `LEFT JOIN ... WHERE partner IS NULL`, if nothing else looks at the partner.
void keepOnlyUnmatched(NodePtr& node, RowProver& prover) {
  Node& below = *node->inputs[0];
  auto* join = below.as<Join>();
  if (join == nullptr || join->kind != JoinKind::Left) return;
  const ColumnSet build = columnsOf(*below.inputs[1]);
  Conditions& conditions = node->as<Filter>()->conditions;
  const auto usesBuild = [&](const ExprPtr& test) { return build.intersects(columnsOf(*test)); };
  if (build.intersects(ColumnSet(node->output)) ||
      std::ranges::count_if(conditions, usesBuild) != 1)
    return;
  const auto test = std::ranges::find_if(conditions, usesBuild);
  if (!(*test)->isCall("is_null") || !(*test)->args[0]->isColumn()) return;
  ColumnSet neverNull = prover.factsOf(*below.inputs[1]).nonNull;
  for (const Join::Key& key : join->keys) {
    if (!key.nullSafe) neverNull.add(strictColumns(*key.build));
  }
  if (!neverNull.contains((*test)->args[0]->column)) return;
  join->kind = JoinKind::Anti;
  conditions.erase(test);
  if (conditions.empty()) node = std::move(node->inputs[0]);
}

/// One unique integer finds the partner by itself, often in an array; other keys merely check it.
void keepOnlyUniqueKey(Join& join, const RowFacts& build) {
  const auto unique = std::ranges::find_if(join.keys, [&](const Join::Key& key) {
    return key.build->type.isIntegral() && build.isUniqueBuild({&key, 1});
  });
  if (unique == join.keys.end()) return;
  const Join::Key kept = std::move(*unique);
  join.keys.erase(unique);
  Conditions checks;
  for (const Join::Key& key : join.keys) checks.push_back(asCondition(key));
  join.conditions.insert(join.conditions.begin(), checks.begin(), checks.end());
  join.keys = {kept};
}

/// A key filter needs a plain column on the probe side, and an index needs one on the build side,
/// so a widening cast of that column becomes a narrowing one of the other side.
void moveKeyCast(Join::Key& key, const Node& build, Tables tables) {
  const ExprPtr built = widenedColumn(key.build);
  const Column* base = built ? scannedColumn(build, built->column, tables) : nullptr;
  const bool indexed = base != nullptr && isIndexed(*base);
  ExprPtr& plain = indexed ? key.build : key.probe;
  ExprPtr& other = indexed ? key.probe : key.build;
  const ExprPtr column = widenedColumn(plain);
  if (key.nullSafe || !column || column == plain) return;
  plain = column;
  if (const ExprPtr narrow = widenedColumn(other)) other = narrow;
  if (other->type != plain->type) other = call("try_cast", plain->type, {other});
}

}  // namespace

void simplifyJoins(Plan& plan, Tables tables) {
  RowProver prover(plan, tables);
  rewriteBottomUp(plan, [&](NodePtr& node) {
    if (auto* filter = node->as<Filter>()) {
      dropNeedlessNullTests(*node, filter->conditions, prover);
      keepOnlyUnmatched(node, prover);
    } else if (auto* join = node->as<Join>()) {
      dropNeedlessNullTests(*node, join->conditions, prover);
      useAbsenceOfNulls(*node, prover);
      useUniqueBuild(node, prover);
    }
  });
}

void keepOnlyExtremes(Plan& plan, Tables tables) {
  rewriteBottomUp(plan, [&](NodePtr& node) {
    using enum JoinKind;
    auto* join = node->as<Join>();
    if (join == nullptr || (join->kind != Semi && join->kind != Anti && join->kind != Mark)) return;
    if (!join->keys.empty() || join->conditions.size() != (join->markCondition ? 0U : 1U)) return;
    ExprPtr& test = join->markCondition ? join->markCondition : join->conditions[0];
    if (!callsAny(*test, {"<", "<=", ">", ">="})) return;

    std::vector<ExprPtr> args = test->args;
    const ColumnSet probe = columnsOf(*node->inputs[0]);
    const size_t side = probe.covers(*args[0]) ? 1 : 0;
    const ExprPtr value = args[side];
    if (!probe.covers(*args[1 - side]) || !columnsOf(*node->inputs[1]).covers(*value) ||
        ErrorProver(plan, tables).canFail(*value)) {
      return;
    }
    const bool wantsLeast = (side == 0) == callsAny(*test, {"<", "<="});
    const ColumnId extreme = plan.addColumn("extreme", value->type);
    const Aggregate::Key isNull{plan.addColumn("is_null", TypeId::Boolean),
                                call("is_null", TypeId::Boolean, {value})};
    node->inputs[1] =
        makeNode(Aggregate{{isNull}, {{extreme, wantsLeast ? "min" : "max", {value}}}},
                 std::move(node->inputs[1]));
    args[side] = plan.ref(extreme);
    test = call(test->function, TypeId::Boolean, std::move(args));
  });
}

void finishJoins(Plan& plan, Tables tables) {
  RowProver prover(plan, tables);
  uint32_t joins = 0;
  rewriteBottomUp(plan, [&](NodePtr& node) {
    auto* join = node->as<Join>();
    if (join == nullptr) return;
    join->id = ++joins;
    const RowFacts build = prover.factsOf(*node->inputs[1]);
    join->uniqueBuild = build.isUniqueBuild(join->keys);
    if (join->uniqueBuild && join->keys.size() > 1) keepOnlyUniqueKey(*join, build);
  });
  // Only now, because the proofs above do not see through a try_cast.
  rewriteBottomUp(plan, [&](NodePtr& node) {
    auto* join = node->as<Join>();
    if (join == nullptr) return;
    for (Join::Key& key : join->keys) moveKeyCast(key, *node->inputs[1], tables);
  });
}

}  // namespace kiln::optimizer
