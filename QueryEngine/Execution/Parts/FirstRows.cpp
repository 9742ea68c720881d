#include "QueryEngine/Execution/Parts/FirstRows.h"

#include <algorithm>
#include <array>

#include "QueryEngine/Execution/Prepare.h"
#include "QueryEngine/Plan/PlanDocument.h"
#include "kiln/Error.h"

namespace kiln {
namespace {

/// Few sizes, since a table keeps a head of each, and each try under a filter compiles a query.
constexpr auto kHeadRows = std::to_array<uint64_t>({1 << 14, 1 << 17, 1 << 20, 1 << 24});
/// A source that cannot tell its rows is read by one thread, so only this far.
constexpr uint64_t kMostBlindRows = 1 << 20;

// NOLINTNEXTLINE(misc-no-recursion): expressions have a limited depth.
bool hasParameter(const ExprPtr& expr) {
  return parameterIndex(*expr) || std::ranges::any_of(expr->args, hasParameter);
}

/// A Limit over a scan, with nothing between that needs more than one row at a time.
struct LimitedScan {
  Node* limit = nullptr;
  Scan* scan = nullptr;
  uint64_t rows = 0;  ///< That must reach the Limit.
  bool isFiltered = false;
};

std::optional<LimitedScan> asLimitedScan(Node& node) {
  const auto* limit = node.as<Limit>();
  if (limit == nullptr || !limit->count) return std::nullopt;
  if (std::max(limit->offset, *limit->count) > kHeadRows.back()) return std::nullopt;
  LimitedScan found{.limit = &node, .rows = limit->offset + *limit->count};
  bool varies = false;
  Node* below = node.inputs[0].get();
  for (; below->as<Compute>() || below->as<Filter>(); below = below->inputs[0].get()) {
    found.isFiltered |= below->as<Filter>() != nullptr && found.rows > 0;
    forEachExpr(*below, [&](ExprPtr& expr) { varies |= hasParameter(expr); });
  }
  found.scan = below->as<Scan>();
  if (found.scan == nullptr || (found.isFiltered && varies)) return std::nullopt;
  return found;
}

/// Asks `head` for the last row that the Limit takes.
bool enoughPass(const QueryInput& input, const LimitedScan& limited, const TablePtr& head,
                const std::shared_ptr<Toolchain>& toolchain, const StopToken& stop) {
  QueryInput trial{.plan = {.columns = input.plan.columns},
                   .tables = {head},
                   .evaluator = input.evaluator,
                   .timeZone = input.timeZone,
                   .functions = input.functions};
  NodePtr rows = cloneNode(*limited.limit->inputs[0]);
  forEachNode(*rows, [](Node& node) {
    if (auto* scan = node.as<Scan>()) scan->table = 0;
  });
  const ColumnId count = trial.plan.addColumn("rows", TypeId::Int64);
  const ExprPtr needed = literal(Int128{limited.rows}, TypeId::Int64);
  trial.plan.root =
      makeNode(Filter{{call(">=", TypeId::Boolean, {trial.plan.ref(count), needed})}},
               makeNode(Aggregate{.functions = {{count, "count_star"}}}, std::move(rows)));
  trial.plan.outputs = {{"rows", count}};
  const ResultSet result = prepareQuery(std::move(trial), toolchain, stop)->run(stop);
  return std::ranges::any_of(result.batches, [](const auto& batch) { return batch->length > 0; });
}

/// Null if the whole table is to be read.
// NOLINTNEXTLINE(misc-no-recursion): a trial has no Limit.
TablePtr findHead(const QueryInput& input, const LimitedScan& limited, ComputeDevice& device,
                  const StopToken& stop) {
  Table& table = *input.tables.at(limited.scan->table);
  const std::optional<uint64_t> rows = table.knownRows();
  const auto isLoaded = [&](const Scan::Binding& used) { return table.isLoaded(used.field); };
  if (rows && std::ranges::all_of(limited.scan->columns, isLoaded)) return nullptr;

  std::shared_ptr<Toolchain> toolchain;
  for (const uint64_t size : kHeadRows) {
    if (size > (rows ? *rows / 4 : kMostBlindRows)) break;
    if (size < limited.rows) continue;
    TablePtr head = table.head(size);
    if (!head || !limited.isFiltered) return head;
    if (!toolchain) toolchain = std::make_shared<Toolchain>(device.shared_from_this());
    try {
      if (enoughPass(input, limited, head, toolchain, stop) || head->rows() < size) return head;
    } catch (const ExecutionError&) {
      break;  // The query itself may never reach the row that fails.
    } catch (const UnsupportedError&) {
      break;  // All rows may have another encoding.
    }
  }
  return nullptr;
}

}  // namespace

void scanFirstRowsOnly(QueryInput& input, ComputeDevice& device, const StopToken& stop) {
  std::vector<size_t> scans(input.tables.size());
  std::vector<LimitedScan> candidates;
  forEachNode(input.plan, [&](Node& node) {
    if (const auto* scan = node.as<Scan>()) ++scans.at(scan->table);
    if (const auto limited = asLimitedScan(node)) candidates.push_back(*limited);
  });
  for (const LimitedScan& limited : candidates) {
    TablePtr head = findHead(input, limited, device, stop);
    if (!head) continue;
    size_t& table = limited.scan->table;
    if (--scans[table] > 0) {
      table = input.tables.size();
      input.tables.emplace_back();
    }
    input.tables[table] = std::move(head);
  }
}

}  // namespace kiln
