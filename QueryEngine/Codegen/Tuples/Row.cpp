#include "QueryEngine/Codegen/Tuples/Row.h"

#include <algorithm>

#include "QueryEngine/Codegen/SqlValues/Evaluate.h"

namespace kiln {
namespace {

bool makesText(const Expr& expr) {
  return contains(
      expr, [](const Expr& part) { return part.kind == Expr::Kind::Call && part.type.isString(); });
}

/// What `emit` gives, which is the value of `expr`.
template <typename Emit>
auto droppingText(PipelineBuilder& kernel, const Expr& expr, const Emit& emit) {
  if (expr.type.isString() || !makesText(expr)) return emit();
  std::optional<decltype(emit())> value;
  kernel.withPassingStrings([&] { value = emit(); });
  return value.value();
}

}  // namespace

Lazy LazyValue::of(SqlValue value) {
  auto lazy = std::make_shared<LazyValue>();
  lazy->facts_ = value.facts;
  lazy->value_ = std::move(value);
  return lazy;
}

Lazy LazyValue::null(const Type& type) {
  return of({.facts = {.type = type, .nullable = true, .ascii = true}});
}

Lazy LazyValue::rowNumber(const Value& index, uint64_t rows, const RowCursor* cursor) {
  const Range range{0, std::clamp<uint64_t>(rows, 1, INT64_MAX) - 1};
  auto lazy = std::make_shared<LazyValue>();
  lazy->value_ = SqlValue::integer(TypeId::Int64, index.toUnsigned(kI64), range);
  lazy->facts_ = lazy->value_.facts;
  lazy->cursor_ = cursor;
  return lazy;
}

Lazy LazyValue::load(StoredPtr column, Lazy index) {
  auto lazy = std::make_shared<LazyValue>();
  lazy->facts_ = column->facts;
  lazy->facts_.nullable |= index->facts().nullable;
  lazy->column_ = std::move(column);
  lazy->index_ = std::move(index);
  return lazy;
}

SqlValue LazyValue::read(PipelineBuilder& kernel) const {
  if (!column_)
    return value_.bits.exists() ? value_ : SqlValue::null(kernel.emitter(), facts_.type);
  if (const RowCursor* cursor = index_->cursor_)
    return column_->load(kernel, cursor->row(), cursor);
  const SqlValue index = index_->read(kernel);
  if (!index.facts.nullable) return column_->load(kernel, index.bits);
  // Row 0 can always be read: every array is padded.
  SqlValue value = column_->load(kernel, select(!index.isNull, index.bits, 0)).nullIf(index.isNull);
  value.facts.nullable = true;
  return value;
}

bool LazyValue::isSorted() const {
  return origin() && origin()->statistics().sorted && index_->cursor_ != nullptr;
}

bool LazyValue::canLookAhead() const {
  return column_ && index_->cursor_ != nullptr && !facts_.isPlainString();
}

SqlValue LazyValue::ahead(PipelineBuilder& kernel, unsigned rows) const {
  const Value last = kernel.endRow() - 1;
  return column_->load(kernel, minimum(index_->cursor_->row() + rows, last));
}

void Row::extend(const Row& other) {
  for (const auto& [column, value] : other.columns_) columns_[column] = value;
}

SqlValue Row::evaluate(PipelineBuilder& kernel, const Expr& expr) const {
  const auto read = [&](ColumnId id) { return (*this)[id]->read(kernel); };
  return droppingText(kernel, expr, [&] { return kiln::evaluate(kernel, expr, read); });
}

Lazy Row::evaluateLazily(PipelineBuilder& kernel, const Expr& expr) const {
  return expr.isColumn() ? (*this)[expr.column] : LazyValue::of(evaluate(kernel, expr));
}

void Row::require(PipelineBuilder& kernel, std::span<const ExprPtr> conditions,
                  Label otherwise) const {
  const auto read = [&](ColumnId id) { return (*this)[id]->read(kernel); };
  for (const ExprPtr& condition : conditions) {
    const auto holds = [&] { return evaluateCondition(kernel, *condition, read); };
    kernel.emitter().jumpIf(!droppingText(kernel, *condition, holds), otherwise);
  }
}

}  // namespace kiln
