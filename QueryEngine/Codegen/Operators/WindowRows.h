#pragma once

#include "QueryEngine/Codegen/Operators/Query.h"
#include "QueryEngine/Codegen/Structures/RowMarks.h"
#include "QueryEngine/Codegen/Structures/SortWords.h"
#include "QueryEngine/Codegen/Tuples/Bundle.h"

namespace kiln {

/// The input of a window in its order, partition after partition, and what is derived from that.
/// The methods that are not const add the kernels for something when it is first asked for.
class WindowRows {
 public:
  /// Adds the pipelines that collect and sort the input of `node`.
  WindowRows(Query& query, const Node& node);

  /// The node's operator, with nothing but literals and columns of `sorted` for expressions.
  const Window& window() const { return std::get<Window>(hoisted_.op); }
  const RowSet& sorted() const { return sorted_; }
  ProgramBuilder& builder() const { return builder_; }

  /// An expression of `window`, for the row at a kI64 position.
  SqlValue valueAt(PipelineBuilder& kernel, const Expr& expr, const Value& position) const;

  /// The first row of each partition; null if there is only one.
  const RowMarks* partitions() const { return partitions_ ? &*partitions_ : nullptr; }
  RowSpan partitionAround(PipelineBuilder& kernel, const Value& position) const;

  /// The first row of each group of peers.
  const RowMarks& peers();
  /// The rows in which `expr` is not NULL.
  const RowMarks& present(const ExprPtr& expr);
  /// The first order key, at each position.
  StoredPtr orderKey();

 private:
  using Definitions = std::vector<Compute::Definition>;

  Definitions hoistExpressions(ColumnId firstFree);
  KeptColumns keptColumns(const Node& node, const Row& row) const;
  void collect(Query& query, const Node& node);
  void sort();
  /// A kI8 for each position.
  ArrayPtr storeFlags(std::string what,
                      FunctionRef<Value(PipelineBuilder&, const Value& position)> flagsAt);
  const ArrayPtr& boundaries();

  ProgramBuilder& builder_;
  Node hoisted_;
  RowSet sorted_;
  SortWords::Columns sortWords_;  ///< None if the rows need no sort.
  std::optional<Bundle> unsorted_;
  std::shared_ptr<Layout> inOrder_;   ///< Where the cells of that go.
  SortWords::Columns partitionKeys_;  ///< At each position, as are the next.
  SortWords::Columns peerKeys_;

  ArrayPtr boundaries_;
  std::optional<RowMarks> partitions_;
  std::optional<RowMarks> peers_;
  std::vector<std::pair<ExprPtr, std::unique_ptr<RowMarks>>> present_;
  StoredPtr orderKey_;
};

/// The row that window functions are worked out for.
struct WindowCursor {
  PipelineBuilder& kernel;
  const Row& row;
  Value position;  ///< As kI64.
  RowSpan partition;

  SqlValue evaluate(const ExprPtr& expr) const { return row.evaluate(kernel, *expr); }
};

}  // namespace kiln
