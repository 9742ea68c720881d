#include "QueryEngine/Codegen/Operators/Aggregates/AggregateInput.h"

#include <algorithm>

#include "QueryEngine/Codegen/SqlValues/Items.h"
#include "QueryEngine/Codegen/SqlValues/Merge.h"
#include "QueryEngine/Plan/Functions.h"
#include "Shared/Text.h"
#include "Shared/Unsupported.h"

namespace kiln {
namespace {

/// `text` is such as 'DESC NULLS LAST'.
SortKey directed(const SqlValue& value, const Expr& text) {
  for (const bool descending : {false, true}) {
    for (const bool nullsFirst : {false, true}) {
      if (sameExpr(text, *sortDirection(descending, nullsFirst))) {
        return {value, descending, nullsFirst};
      }
    }
  }
  throw notSupported("this direction in ", kSortKeyFunction);
}

}  // namespace

bool AggregateInput::Source::operator==(const Source& other) const {
  const auto same = [](const ExprPtr& a, const ExprPtr& b) {
    return a && b ? sameExpr(*a, *b) : a == b;
  };
  return distinct == other.distinct && keepsNull == other.keepsNull && same(order, other.order) &&
         same(filter, other.filter) && std::ranges::equal(operands, other.operands, same);
}

AggregateInput::AggregateInput(AggregateFunctions& functions, Source source)
    : functions_(functions), source_(std::move(source)), counts_(kernel().emitter().boolean(true)) {
  const Row& row = grouped().row;
  if (source_.filter) counts_ = row.evaluate(kernel(), *source_.filter).isTrue();
  for (const ExprPtr& operand : source_.operands) {
    const Lazy lazy = row.evaluateLazily(kernel(), *operand);
    const SqlValue value = lazy->read(kernel()).as(operand->type);
    const bool keepsNull = source_.keepsNull && values_.empty();
    if (values_.empty()) unread_ = lazy;
    if (!keepsNull) counts_ = counts_ & !value.isNull;
    values_.push_back(keepsNull ? value : value.assumeNotNull());
  }
  if (source_.distinct && !values_.empty()) dropRepeats();
}

std::vector<SortKey> AggregateInput::order() const {
  std::vector<SortKey> keys;
  if (!source_.order) return keys;
  const std::vector<ExprPtr>& args = source_.order->args;
  if (args.size() % 2 != 0) throw notSupported(kSortKeyFunction, " with no direction");
  for (size_t i = 0; i < args.size(); i += 2) {
    if (args[i]->type.id() == TypeId::Other) {
      throw notSupported("ordering by ", args[i]->type.name());
    }
    keys.push_back(directed(grouped().row.evaluate(kernel(), *args[i]), *args[i + 1]));
  }
  return keys;
}

size_t AggregateInput::accumulate(std::string_view name, Accumulator accumulator,
                                  FunctionRef<Value()> contribution) {
  GroupedRow& row = functions_.grouped_;
  const auto [entry, isNew] = named_.emplace(name, row.accumulators.size());
  if (isNew) {
    accumulator.neverZero = accumulator.neverZero && counts_.isAlways(true);
    row.accumulators.push_back(accumulator);
    row.contributions.push_back(select(counts_, contribution(), 0));
  }
  return entry->second;
}

size_t AggregateInput::count() {
  std::optional<size_t>& rowCount = functions_.rowCount_;
  if (counts_.isAlways(true) && rowCount) return *rowCount;
  const size_t position = accumulate("count", Accumulator::sum({1, 1}, maxGroupRows()),
                                     [&] { return kernel().emitter().constant(kI32, 1); });
  if (counts_.isAlways(true)) rowCount = position;
  return position;
}

AggregateInput::FloatTotal AggregateInput::floatSum(std::string_view name,
                                                    FunctionRef<DoubleSum()> contribution) {
  const size_t state =
      accumulate(name, {Accumulator::Kind::FloatSum, kI128}, [&] { return contribution().pack(); });
  return
      [state](PipelineBuilder&, const States& states) { return DoubleSum::unpack(states[state]); };
}

AggregateInput::FloatTotal AggregateInput::floatSum(size_t operand) {
  return floatSum(concat("sum ", operand),
                  [&] { return DoubleSum::of(values_[operand].bits.to(kF64)); });
}

Finalizer AggregateInput::nullIfEmpty(Finalizer finalize) {
  if (!grouped().key.empty() && counts_.isAlways(true)) return finalize;
  return [count = count(), finalize = std::move(finalize)](PipelineBuilder& kernel,
                                                           const States& states) {
    const Bool isEmpty = states[count] == 0;
    return computeIf(!isEmpty, [&] { return finalize(kernel, states); }).nullIf(isEmpty);
  };
}

void AggregateInput::ifCounts(FunctionRef<void(const Flow&)> body) const {
  Flow flow = grouped().row.flow;
  flow.complete = flow.complete && counts_.isAlways(true);
  // Not `ifThen`, which would skip a body that never runs, and so the structures that it makes.
  kernel().emitter().block([&](Label end) {
    kernel().emitter().jumpIf(!counts_, end);
    kernel().aside([&] { body(flow); });
  });
}

void AggregateInput::addLater(const AggregateCall& call, std::function<void()> step) const {
  if (functions_.later_ == nullptr) call.unsupported("over a window frame");
  functions_.later_->push_back(std::move(step));
}

void AggregateInput::dropRepeats() {
  Emitter& emit = kernel().emitter();
  Key key = grouped().key;
  double keys = grouped().estimatedRows;
  if (const ColumnPtr origin = unread_->origin(); origin && values_.size() == 1) {
    keys = std::min(keys, grouped().estimatedGroups * origin->statistics().distinct);
  }
  const Variable first = emit.variable(emit.boolean(false));
  emit.ifThen(counts_, [&] {
    for (const SqlValue& value : values_) {
      const FunctionCall call{kernel(), "DISTINCT", value.type(), {}, emit.boolean(true)};
      const auto comparable = [&] { return equalityKey(call, value.assumeNotNull()); };
      key.push_back(keyPart(value.type().equalMeansSame() || !value.type().isString()
                                ? value
                                : computeIf(!value.isNull, comparable).nullIf(value.isNull)));
    }
    std::vector<Lazy> sources = grouped().keySources;
    sources.push_back(unread_);
    std::optional<Key> upcoming;
    if (sources.size() == key.size() && !values_[0].type().isNested() &&
        unread_->facts().type == values_[0].type()) {
      upcoming = keyAhead(kernel(), sources, 32 * keys, grouped().estimatedRows);
    }
    first.set(isFirstWithKey(kernel(), grouped().row.flow, key, keys, upcoming));
  });
  counts_ = first.test();
}

}  // namespace kiln
