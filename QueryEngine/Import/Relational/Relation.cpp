#include "QueryEngine/Import/Relational/Relation.h"

#include <map>
#include <set>

#include "Shared/Unsupported.h"

namespace kiln {
namespace {

ExprPtr bits() { return call(std::string(kRandomBitsFunction), TypeId::UInt64, {}); }

// NOLINTNEXTLINE(misc-no-recursion): as deep as the expression.
ExprPtr withoutMarks(const ExprPtr& expr, std::set<ExprPtr>& seen) {
  // NOLINTNEXTLINE(misc-no-recursion)
  return rewrite(expr, [&](const ExprPtr& part) -> ExprPtr {
    if (!part->isCall(kEffectFunction)) return nullptr;
    // One call in two places would be spelled, and so made, twice.
    if (!seen.insert(part->args[1]).second)
      throw notSupported("a function with an effect in BETWEEN");
    return withoutMarks(part->args[0], seen);
  });
}

/// Marks the outermost call that guards an effect, in place of the effect.
ExprPtr withGuardsOfEffects(const ExprPtr& expr) {
  const auto isEffect = [](const Expr& part) { return part.isCall(kEffectFunction); };
  return rewrite(expr, [&](const ExprPtr& part) -> ExprPtr {
    for (size_t i = 0; i < part->args.size(); ++i) {
      if ((!guards(*part, i) && !isEffect(*part)) || !contains(*part->args[i], isEffect)) continue;
      std::set<ExprPtr> seen;
      return withEffect(withoutMarks(part, seen));
    }
    return nullptr;
  });
}

}  // namespace

ColumnId realColumn(ColumnId column) {
  if (column == kPseudoColumn) throw notSupported("a hidden column, such as rowid");
  return column;
}

ColumnId copyColumn(Plan& plan, ColumnId column) {
  const Field field = plan.columns[realColumn(column)];
  return plan.addColumn(field.name, field.type);
}

std::vector<ExprPtr> refsTo(const Columns& columns, const Plan& plan) {
  std::vector<ExprPtr> refs;
  for (const ColumnId column : columns) refs.push_back(plan.ref(realColumn(column)));
  return refs;
}

Columns concatenated(Columns first, const Columns& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

NodePtr filtered(NodePtr input, const std::vector<ExprPtr>& conditions) {
  if (conditions.empty()) return input;
  if (input->as<Filter>() == nullptr) input = makeNode(Filter{}, std::move(input));
  for (const ExprPtr& condition : conditions) {
    splitConjunction(condition, input->as<Filter>()->conditions);
  }
  return input;
}

SharedRows shareRows(Plan& plan, Relation relation) {
  plan.shared.push_back(std::move(relation.node));
  return {plan.shared.size() - 1, std::move(relation.columns)};
}

Relation readRows(Plan& plan, const SharedRows& rows) {
  SharedScan node{.index = rows.index};
  std::map<ColumnId, ColumnId> renamed{{kPseudoColumn, kPseudoColumn}};
  Columns columns;
  for (const ColumnId source : rows.columns) {
    if (!renamed.contains(source)) {
      renamed[source] = copyColumn(plan, source);
      node.columns.push_back({source, renamed[source]});
    }
    columns.push_back(renamed[source]);
  }
  return {makeNode(std::move(node)), columns};
}

ExprPtr randomValue(std::string_view function) {
  if (function == "random") return call("fraction_of_bits", TypeId::Double, {bits()});
  const bool isUuid = function == "uuid" || function == "uuidv4" || function == "gen_random_uuid";
  return isUuid ? call("uuid_of_bits", TypeId::Uuid, {bits(), bits()}) : nullptr;
}

ExprPtr withEffect(const ExprPtr& value) {
  return call(std::string(kEffectFunction), value->type, {value, bits()});
}

void drawRandomBits(Node& node, Plan& plan) {
  Draw draw;
  std::map<ExprPtr, ExprPtr> drawn;  // BETWEEN has one call in two places.
  const auto replace = [&](const ExprPtr& part) -> ExprPtr {
    if (part->isCall(kLambdaFunction) &&
        contains(*part, [](const Expr& inner) { return inner.isCall(kRandomBitsFunction); })) {
      throw notSupported("a random value in a lambda");
    }
    if (!part->isCall(kRandomBitsFunction)) return nullptr;
    ExprPtr& column = drawn[part];
    if (!column) column = plan.ref(draw.columns.emplace_back(plan.addColumn("random", part->type)));
    return column;
  };
  forEachExpr(node, [&](ExprPtr& expr) { expr = rewrite(withGuardsOfEffects(expr), replace); });
  if (draw.columns.empty()) return;
  if (node.inputs.size() != 1) throw notSupported("a random value in ", operatorName(node));
  node.inputs[0] = makeNode(std::move(draw), std::move(node.inputs[0]));
}

}  // namespace kiln
