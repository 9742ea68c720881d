#include "QueryEngine/Codegen/Operators/Operators.h"

#include <algorithm>

#include "QueryEngine/Plan/Functions.h"
#include "Shared/Log.h"
#include "Shared/Text.h"

namespace kiln {
namespace {

/// Whether an expression is a few instructions long.
bool isLight(const Expr& expr, int& budget) {
  if (--budget < 0 || (expr.type.isString() && !expr.isColumn() && !expr.isLiteral())) return false;
  if (expr.kind == Expr::Kind::Call && expr.function.size() > 2 &&
      std::any_of(expr.args.begin(), expr.args.end(),
                  [](const ExprPtr& arg) { return arg->type.isString(); })) {
    return false;
  }
  return std::all_of(expr.args.begin(), expr.args.end(),
                     [&](const ExprPtr& arg) { return isLight(*arg, budget); });
}

void produceFilter(Query& query, const Node& node, const Filter& filter, RowCost cost,
                   Consumer consume) {
  const Node& input = *node.inputs[0];
  cost = addCost(cost, filter.conditions);
  if (isRowSet(input)) {
    produceScan(query, input, filter.conditions, node.estimatedRows, cost, consume);
    return;
  }
  produce(query, input, cost, [&](PipelineBuilder& kernel, const Row& row) {
    consumeIf(query, kernel, row, filter.conditions, consume);
  });
}

void produceCompute(Query& query, const Node& node, const Compute& compute, RowCost cost,
                    Consumer consume) {
  std::vector<ExprPtr> values;
  values.reserve(compute.definitions.size());
  for (const Compute::Definition& each : compute.definitions) values.push_back(each.value);
  produce(query, *node.inputs[0], addCost(cost, values),
          [&](PipelineBuilder& kernel, const Row& input) {
            Row row = input;
            kernel.expectedRows = node.estimatedRows;
            for (const auto& [column, value] : compute.definitions) {
              row.bind(column, row.evaluateLazily(kernel, *value));
            }
            kernel.expectedRows = std::numeric_limits<double>::infinity();
            consume(kernel, row);
          });
}

/// Whether the pipeline of `node` gets the rows of a row set one for one, and so in order.
bool keepsEveryPosition(const Node& node) {
  if (node.as<Compute>() != nullptr && !isRowSet(node)) return keepsEveryPosition(*node.inputs[0]);
  return isRowSet(node) && keyFiltersOf(node).empty();
}

}  // namespace

RowCost addCost(RowCost cost, std::span<const ExprPtr> expressions) {
  int budget = 80;
  const bool light = std::all_of(expressions.begin(), expressions.end(),
                                 [&](const ExprPtr& expr) { return isLight(*expr, budget); });
  return light ? cost : RowCost::Heavy;
}

std::string describeFilter(const Query& query, std::span<const ExprPtr> conditions) {
  return concat("filter ", join(conditions, " AND ",
                                [&](const ExprPtr& condition) { return query.text(*condition); }));
}

void consumeIf(Query& query, PipelineBuilder& kernel, const Row& row,
               std::span<const ExprPtr> conditions, Consumer consume) {
  Row kept = row;
  if (!conditions.empty()) {
    kernel.describe(describeFilter(query, conditions));
    kept.flow.complete = false;
  }
  kernel.emitter().block([&](Label dropped) {
    row.require(kernel, conditions, dropped);
    consume(kernel, kept);
  });
}

void produce(Query& query, const Node& node, RowCost cost, Consumer consume) {
  if (const auto* filter = node.as<Filter>()) {
    produceFilter(query, node, *filter, cost, consume);
  } else if (const auto* compute = node.as<Compute>(); compute != nullptr && !isRowSet(node)) {
    produceCompute(query, node, *compute, cost, consume);
  } else if (const auto* asof = node.as<AsofJoin>()) {
    produceAsofJoin(query, node, *asof, consume);
  } else if (const auto* unnest = node.as<Unnest>()) {
    produceUnnest(query, node, *unnest, consume);
  } else if (const auto* draw = node.as<Draw>()) {
    produceDraw(query, node, *draw, cost, consume);
  } else if (isRowSet(node)) {
    produceScan(query, node, {}, node.estimatedRows, cost, consume);
  } else {
    produceJoin(query, node, std::get<Join>(node.op), consume);
  }
}

bool isRowSet(const Node& node) {
  if (isDelegating(node)) return true;
  if (const auto* join = node.as<Join>()) {
    return join->kind == JoinKind::Right || join->kind == JoinKind::Full ||
           join->kind == JoinKind::RightSemi || join->kind == JoinKind::RightAnti;
  }
  return !node.as<Filter>() && !node.as<Compute>() && !node.as<AsofJoin>() && !node.as<Unnest>() &&
         !node.as<Draw>();
}

RowSet rowSetOf(Query& query, const Node& node) {
  const size_t firstStep = query.builder().program().steps.size();
  RowSet rows = std::visit(
      [&](const auto& op) -> RowSet {
        if constexpr (requires { translate(query, node, op); }) {
          return translate(query, node, op);
        } else {
          failCheck("isRowSet(node)", __FILE__, __LINE__);
        }
      },
      node.op);
  query.builder().claimSteps(firstStep, node);
  return rows;
}

std::span<const KeyFilter> keyFiltersOf(const Node& node) {
  if (const auto* scan = node.as<Scan>()) return scan->keyFilters;
  if (const auto* scan = node.as<SharedScan>()) return scan->keyFilters;
  return {};
}

Order orderOf(const Query& query, const Node& node) {
  if (node.as<Sort>() != nullptr) return Order::Sorted;
  if (node.as<Aggregate>() != nullptr || node.as<AsofJoin>() != nullptr) return Order::None;
  if (const auto* window = node.as<Window>()) {
    if (!window->partition.empty() || !window->order.empty()) return Order::None;
  }
  if (const auto* scan = node.as<SharedScan>()) {
    return orderOf(query, *query.plan().shared[scan->index]);
  }
  if (const auto* join = node.as<Join>()) {
    // Subqueries become these joins, and users do not expect a subquery to shuffle rows.
    const bool oneForOne = join->kind == JoinKind::Single || join->kind == JoinKind::Mark ||
                           join->kind == JoinKind::Semi || join->kind == JoinKind::Anti;
    return oneForOne && orderOf(query, *node.inputs[0]) == Order::Sorted ? Order::Sorted
                                                                         : Order::None;
  }
  if (node.inputs.size() == 1) return orderOf(query, *node.inputs[0]);
  return Order::Source;
}

RowSet materialize(Query& query, const Node& node, const KeptColumns& kept,
                   const Materialization& how) {
  const bool sparse = node.as<Aggregate>() != nullptr || node.as<Join>() != nullptr;
  if (isRowSet(node) && !sparse && keyFiltersOf(node).empty()) return rowSetOf(query, node);

  std::optional<RowBuffer::Quota> quota;
  if (how.wanted) quota = {.rows = *how.wanted, .theFirst = how.keepOrder};
  if (how.keepOrder && !keepsEveryPosition(node)) {
    const auto byPosition = [](PipelineBuilder& kernel, const Row& row) {
      return std::vector<SortKey>{{row.flow.position->read(kernel)}};
    };
    return sortRowsOf(query, node, kept, byPosition, how.wanted, quota);
  }

  RowSet rows;
  produce(query, node, RowCost::Heavy, [&](PipelineBuilder& kernel, const Row& row) {
    kernel.describe("collect rows");
    RowBuffer buffer(kernel, row, kept);
    buffer.append(kernel, node.estimatedRows, [] { return std::vector<Cell>(); }, quota);
    rows = buffer.rowSet("collected rows");
  });
  return rows;
}

}  // namespace kiln
