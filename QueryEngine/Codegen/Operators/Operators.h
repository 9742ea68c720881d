#pragma once

#include "QueryEngine/Codegen/Operators/Query.h"
#include "QueryEngine/Codegen/Structures/SortWords.h"

// Each operator is translated in one of two ways. One that streams wraps the consumer of its rows
// and hands it down to its input. One that must see all its input first, or has none, becomes a
// `RowSet` from which the next pipeline starts.

namespace kiln {

/// Generates the pipelines that yield the rows of `node`, the last of which ends in `consume`.
void produce(Query& query, const Node& node, RowCost cost, Consumer consume);

/// The cost of a row once `expressions` are evaluated for it too.
RowCost addCost(RowCost cost, std::span<const ExprPtr> expressions);

/// Emits `consume` for a row that passes `conditions`.
void consumeIf(Query& query, PipelineBuilder& kernel, const Row& row,
               std::span<const ExprPtr> conditions, Consumer consume);

/// Conditions as a stage of a pipeline's description.
std::string describeFilter(const Query& query, std::span<const ExprPtr> conditions);

/// Whether `node` is translated to a row set, and the translation if it is.
bool isRowSet(const Node& node);
RowSet rowSetOf(Query& query, const Node& node);

std::span<const KeyFilter> keyFiltersOf(const Node& node);

enum class Order : uint8_t {
  None,
  Source,  ///< That of a table or a list.
  Sorted,
};
/// The order in which users expect the rows of `node`.
Order orderOf(const Query& query, const Node& node);

struct Materialization {
  bool keepOrder = false;
  std::optional<uint64_t> wanted;  ///< The rows after this many may be left out.
};
/// The rows of `node`, at consecutive positions. It copies them only if they are not so already.
RowSet materialize(Query& query, const Node& node, const KeptColumns& kept,
                   const Materialization& how);

/// Scans `node`, a row set, for the rows that pass `conditions`.
void produceScan(Query& query, const Node& node, std::span<const ExprPtr> conditions,
                 double estimatedRows, RowCost cost, Consumer consume);
void produceJoin(Query& query, const Node& node, const Join& plan, Consumer consume);
void produceAsofJoin(Query& query, const Node& node, const AsofJoin& join, Consumer consume);

void produceUnnest(Query& query, const Node& node, const Unnest& unnest, Consumer consume);
void produceDraw(Query& query, const Node& node, const Draw& draw, RowCost cost, Consumer consume);

RowSet translate(Query& query, const Node& node, const Scan& scan);
RowSet translate(Query& query, const Node& node, const SharedScan& scan);
RowSet translate(Query& query, const Node& node, const Values& values);
RowSet translate(Query& query, const Node& node, const Series& series);
/// For one of delegated expressions.
RowSet translate(Query& query, const Node& node, const Compute& compute);
RowSet translate(Query& query, const Node& node, const Aggregate& aggregate);
RowSet translate(Query& query, const Node& node, const Sort& sort);
RowSet translate(Query& query, const Node& node, const Limit& limit);
RowSet translate(Query& query, const Node& node, const UnionAll& all);
RowSet translate(Query& query, const Node& node, const Recursion& recursion);
RowSet translate(Query& query, const Node& node, const WorkingRows& rows);
RowSet delegateAggregate(Query& query, const Node& node, const Aggregate& aggregate);
/// For an aggregate over a table that is sorted by its key, in short runs.
std::optional<RowSet> tryAggregateRuns(Query& query, const Node& node);
RowSet translate(Query& query, const Node& node, const Window& window);
/// For the joins that yield build rows: all but Inner, Left, Single, Semi, Anti and Mark.
RowSet translate(Query& query, const Node& node, const Join& plan);

/// The rows of each part in turn. `valueOf` gives a part's value for the column at a position.
RowSet concatenate(
    Query& query, std::vector<RowSet> parts, std::vector<ColumnId> columns,
    std::function<SqlValue(PipelineBuilder&, size_t part, const Row&, size_t)> valueOf);

/// Collects the rows of `node` and orders them by `keysOf` each.
RowSet sortRowsOf(Query& query, const Node& node, const KeptColumns& kept,
                  FunctionRef<std::vector<SortKey>(PipelineBuilder&, const Row&)> keysOf,
                  std::optional<uint64_t> limit, std::optional<RowBuffer::Quota> quota);

/// The same in two parts: this emits the collection of a row, and the result, which is called after
/// the kernel is generated, adds the sort.
using PendingSort = std::function<RowSet(std::optional<uint64_t> limit)>;
PendingSort collectForSort(PipelineBuilder& kernel, const Row& row, const KeptColumns& kept,
                           const std::vector<SortKey>& keys, double estimatedRows,
                           std::optional<RowBuffer::Quota> quota = std::nullopt);

}  // namespace kiln
