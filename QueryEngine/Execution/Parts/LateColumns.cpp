#include "QueryEngine/Execution/Parts/LateColumns.h"

#include <algorithm>

#include "QueryEngine/Execution/Parts/PlanPlace.h"
#include "QueryEngine/Execution/Results/Ranges.h"
#include "QueryEngine/Optimizer/Optimizer.h"
#include "kiln/Error.h"

namespace kiln {
namespace {

constexpr uint64_t kMostChosenRows = 1 << 16;

/// The nodes from a scan up to `top`, which yields few of its rows.
struct Choice {
  PlanPlace top;
  PlanPlace scan;
  bool isSorted = false;
};

/// The Limit or Sort that takes few rows of the table's only scan, with nothing between that mixes
/// rows.
std::optional<Choice> findLimit(const QueryInput& input, const Table& table) {
  const std::optional<PlanPlace> scan = onlyScanOf(input, table);
  if (!scan) return std::nullopt;
  Choice found{*scan, *scan};
  while (!found.top.isTop()) {
    found.top = found.top.parent();
    const Node& node = *found.top.in(input.plan);
    if (const auto* limit = node.as<Limit>()) {
      const bool isFew = limit->count && *limit->count <= kMostChosenRows &&
                         (!found.isSorted || limit->offset <= kMostChosenRows);
      return isFew ? std::optional(found) : std::nullopt;
    }
    if (const auto* sort = node.as<Sort>(); sort != nullptr && !found.isSorted) {
      found.isSorted = true;
      if (sort->limit) return *sort->limit <= kMostChosenRows ? std::optional(found) : std::nullopt;
    } else if (node.as<Compute>() == nullptr && (node.as<Filter>() == nullptr || found.isSorted)) {
      break;
    }
  }
  return std::nullopt;
}

std::optional<Choice> findFilter(const QueryInput& input, const Table& table) {
  const PlanPlace scan = onlyScanOf(input, table).value();
  if (scan.isTop() || scan.parent().in(input.plan)->as<Filter>() == nullptr) return std::nullopt;
  return Choice{scan.parent(), scan};
}

/// A query for the numbers, from 1, of the rows that the choice needs.
QueryInput askForRows(const QueryInput& input, const Choice& choice) {
  QueryInput query = copyOf(input);
  query.mayRunOnce = true;
  query.onLoad = input.onLoad;
  Plan& plan = query.plan;
  const ColumnId number = plan.addColumn("row", TypeId::Int64);
  NodePtr& scan = choice.scan.in(plan);
  scan = makeNode(Window{.functions = {{{number, "row_number"}}}}, std::move(scan));
  Node& top = *choice.top.in(plan);
  top.output = {number};
  if (auto* limit = top.as<Limit>(); limit != nullptr && choice.isSorted) {
    *limit = {0, limit->offset + limit->count.value()};
  }
  narrowTo(query, choice.top);
  pruneColumns(plan);
  return query;
}

/// The fields of the table that `query` reads and that are not loaded.
std::vector<size_t> missingFields(const QueryInput& query, const Table& table) {
  std::vector<size_t> fields;
  for (const Scan::Binding& used : onlyScanOf(query, table)->in(query.plan)->as<Scan>()->columns) {
    if (!table.isLoaded(used.field)) fields.push_back(used.field);
  }
  return fields;
}

/// The fields that are still to be loaded, and play no part in the choice.
std::vector<size_t> lateFields(const QueryInput& input, const Table& table, const Choice& choice) {
  std::vector<size_t> late = missingFields(input, table);
  for (const size_t early : missingFields(askForRows(input, choice), table))
    std::erase(late, early);
  return late;
}

}  // namespace

std::optional<size_t> chooseTableWithLateColumns(const QueryInput& input,
                                                 const ComputeDevice& device) {
  for (const TablePtr& table : input.tables) {
    if (table->source() == nullptr || table->isWorthKeeping()) continue;
    const std::optional<Choice> choice = findLimit(input, *table);
    if (!choice || !table->source()->around({})) continue;
    const std::vector<size_t> late = lateFields(input, *table, *choice);
    if (!late.empty() && isLarge(*table->source(), late, bytesAtATime(device))) {
      return choice->scan.in(input.plan)->as<Scan>()->table;
    }
  }
  return std::nullopt;
}

std::shared_ptr<const PreparedQuery> prepareOverChosenRows(
    const QueryInput& input, size_t position, const std::shared_ptr<Toolchain>& toolchain,
    const StopToken& stop) try {
  Table& table = *input.tables[position];
  std::optional<Choice> found = findLimit(input, table);
  if (!found) found = findFilter(input, table);
  if (!found || !table.source()->around({}) || lateFields(input, table, *found).empty()) {
    return nullptr;
  }
  const Choice& choice = *found;
  std::vector<uint64_t> rows;
  const ResultSet chosen = prepareQuery(askForRows(input, choice), toolchain, stop)->run(stop);
  for (const Owned<ArrowArray>& batch : chosen.batches) {
    const auto* numbers = static_cast<const uint64_t*>(batch->children[0]->buffers[1]);
    for (int64_t i = 0; i < batch->length; ++i) rows.push_back(numbers[i] - 1);
  }
  std::ranges::sort(rows);
  std::shared_ptr<ColumnSource> few = table.source()->around(rows);
  if (few->rows() > table.rows() / 2) return nullptr;

  QueryInput query = copyOf(input);
  query.tables[position] = std::make_shared<Table>(table.name(), std::move(few), true);
  auto* const limit = choice.top.in(query.plan)->as<Limit>();
  if (limit != nullptr && !choice.isSorted) limit->offset = 0;
  query.mayRunOnce = true;
  if (input.delegation >= Delegation::IfCheaper) query.delegation = Delegation::Anything;
  table.noteWorthKeeping();
  return prepareQuery(std::move(query), toolchain, stop);
} catch (const UnsupportedError&) {
  return nullptr;  // All rows may have another encoding.
}

}  // namespace kiln
