#include <algorithm>

#include "QueryEngine/Import/DuckDbPlan/Relation.h"
#include "QueryEngine/Import/JoinOn.h"
#include "QueryEngine/Plan/PlanMembers.h"
#include "Shared/Text.h"

namespace kiln {
namespace {

/// Plans in JSON call the kinds as DuckDB does.
JoinKind translateKind(std::string_view name) {
  const auto names = enumerators(JoinKind());
  const auto* found = std::ranges::find(names, lowerCase(name));
  if (found == names.end()) unsupported(concat(name, " joins"));
  return static_cast<JoinKind>(found - names.begin());
}

/// The first operand of `comparison` is over the probe side, and the second over the build side.
void addComparison(Join& join, const ExprPtr& comparison) {
  const bool nullSafe = comparison->isCall("not_distinct");
  const bool isTwoValued = nullSafe || comparison->isCall("is_distinct");
  if (join.kind == JoinKind::Mark && !isTwoValued) {
    // DuckDB's NULLs for a row of several values do not follow from the three-valued AND.
    if (join.markCondition) unsupported("IN or ANY over several columns, unless it only filters");
    join.markCondition = comparison;
  } else if (nullSafe || comparison->isCall("=")) {
    join.keys.push_back({comparison->args[0], comparison->args[1], nullSafe});
  } else {
    join.conditions.push_back(comparison);
  }
}

Columns outputColumns(const Join& join, const Columns& left, const Columns& right) {
  switch (join.kind) {
    case JoinKind::Semi:
    case JoinKind::Anti:
      return left;
    case JoinKind::RightSemi:
    case JoinKind::RightAnti:
      return right;
    case JoinKind::Mark:
      return concatenated(left, {join.mark});
    default:
      return concatenated(left, right);
  }
}

/// Also sets the columns of `result`.
Join joinOf(const Json& json, const Relation& left, const Relation& right, Plan& plan,
            Relation& result) {
  allowOnly(json, "a join", kOperatorKeys,
            {"join_type", "mark_index", "left_projection_map", "right_projection_map", "conditions",
             "condition", "mark_types", "duplicate_eliminated_columns", "delim_flipped"});
  Join join{.kind = translateKind(textAt(json, "join_type"))};
  if (join.kind == JoinKind::Mark) join.mark = plan.addColumn("mark", TypeId::Boolean);

  if (const Json* condition = findMember(json, "condition")) {
    const Columns both = concatenated(left.columns, right.columns);
    const ExprPtr test = translateExpr(*condition, plan, both);
    if (join.kind == JoinKind::Mark)
      unsupported("IN, ANY or EXISTS with this condition, unless it only filters");
    join = joinOn(join.kind, test, *left.node, *right.node);
  } else {
    for (const Json& comparison : listAt(json, "conditions")) {
      allowOnly(comparison, "a join condition", {"left", "right", "comparison"});
      const ExprPtr probe = translateExpr(member(comparison, "left"), plan, left.columns);
      const ExprPtr build = translateExpr(member(comparison, "right"), plan, right.columns);
      addComparison(join, translateComparison(textAt(comparison, "comparison"), probe, build));
    }
  }

  result.columns =
      outputColumns(join, selectColumns(left.columns, listAt(json, "left_projection_map")),
                    selectColumns(right.columns, listAt(json, "right_projection_map")));
  return join;
}

}  // namespace

Relation translateJoin(const Json& json, Relation left, Relation right, Plan& plan) {
  Relation result;
  Join join = joinOf(json, left, right, plan, result);
  result.node = makeNode(std::move(join), std::move(left.node), std::move(right.node));
  return result;
}

Relation translateAsofJoin(const Json& json, Relation left, Relation right, Plan& plan) {
  using enum JoinKind;
  Relation result;
  const Join join = joinOf(json, left, right, plan, result);
  if (join.kind != Inner && join.kind != Left && join.kind != Semi && join.kind != Anti) {
    unsupported(concat("ASOF ", textAt(json, "join_type"), " joins"));
  }
  if (join.conditions.size() != 1 || join.conditions[0]->function.size() > 2 ||
      join.conditions[0]->isCall("<>")) {
    unsupported("an ASOF join with other conditions than equalities and one inequality");
  }
  // DuckDB does not let NULL keys match here, whatever the condition says.
  if (std::ranges::any_of(join.keys, &Join::Key::nullSafe)) {
    unsupported("an ASOF join on IS NOT DISTINCT FROM");
  }
  const ExprPtr& nearest = join.conditions[0];
  std::vector<ExprPtr> conditions;
  if (join.kind == Anti) {
    const ColumnId partner = plan.addColumn("partner", TypeId::Boolean);
    right.node =
        makeNode(Compute{{{partner, literal(Int128{1}, TypeId::Boolean)}}}, std::move(right.node));
    conditions.push_back(call("is_null", TypeId::Boolean, {plan.ref(partner)}));
  }
  result.node =
      filtered(makeNode(AsofJoin{join.keys, nearest, join.kind == Left || join.kind == Anti},
                        std::move(left.node), std::move(right.node)),
               conditions);
  return result;
}

}  // namespace kiln
