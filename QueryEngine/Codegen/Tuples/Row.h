#pragma once

#include <map>

#include "QueryEngine/Codegen/Tuples/StoredColumn.h"

namespace kiln {

class LazyValue;
using Lazy = std::shared_ptr<const LazyValue>;

/// A value that is at hand, or one that is loaded wherever it is read. Rows thus travel as row
/// numbers, and a column is fetched at its last moment, or never.
class LazyValue {
 public:
  static Lazy of(SqlValue value);
  /// The constant NULL, for any kernel.
  static Lazy null(const Type& type);
  /// A row number below `rows`, of any integer type. A loop's `cursor` must outlive the result's
  /// use.
  static Lazy rowNumber(const Value& index, uint64_t rows, const RowCursor* cursor = nullptr);
  /// NULL where `index` is.
  static Lazy load(StoredPtr column, Lazy index);

  const Facts& facts() const { return facts_; }
  SqlValue read(PipelineBuilder& kernel) const;
  bool isAlwaysNull() const {
    return !column_ && (!value_.bits.exists() || value_.isNull.isAlways(true));
  }

  /// Of a loop's row number.
  const RowCursor* cursor() const { return cursor_; }

  /// Of a load.
  const StoredPtr& column() const { return column_; }
  const Lazy& index() const { return index_; }
  /// The table column that this loads from, if any.
  ColumnPtr origin() const { return column_ ? column_->origin : nullptr; }
  /// Whether this is a table's column that never decreases over the rows of the loop.
  bool isSorted() const;
  /// Whether this is loaded at the loop's row, and is no plain string.
  bool canLookAhead() const;
  /// Then, what it is that many rows on, or in the last row.
  SqlValue ahead(PipelineBuilder& kernel, unsigned rows) const;

 private:
  Facts facts_;
  SqlValue value_;
  const RowCursor* cursor_ = nullptr;
  StoredPtr column_;
  Lazy index_;
};

/// How the rows at one point of a pipeline relate to those of its source.
struct Flow {
  Lazy position;         ///< The number of the source row.
  uint64_t maxRows = 0;  ///< Proved, over the whole pipeline.
  bool complete = true;  ///< Each source row gets here exactly once.
  bool expands = false;  ///< A source row may get here more than once.
};

/// The columns of one row in generated code.
class Row {
 public:
  Flow flow;

  void bind(ColumnId column, Lazy value) { columns_[column] = std::move(value); }
  /// Adds the columns of `other`.
  void extend(const Row& other);
  const Lazy& operator[](ColumnId column) const { return columns_.at(column); }

  SqlValue evaluate(PipelineBuilder& kernel, const Expr& expr) const;
  /// The same, but a plain column stays unread.
  Lazy evaluateLazily(PipelineBuilder& kernel, const Expr& expr) const;
  /// Jumps to `otherwise` unless all conditions are TRUE.
  void require(PipelineBuilder& kernel, std::span<const ExprPtr> conditions, Label otherwise) const;

 private:
  std::map<ColumnId, Lazy> columns_;
};

}  // namespace kiln
