// Functions that go once through a list: with a lambda, as an aggregate, or beside another vector.

#include "QueryEngine/Codegen/SqlValues/Evaluate.h"
#include "QueryEngine/Codegen/SqlValues/Floats.h"
#include "QueryEngine/Codegen/SqlValues/Items.h"
#include "QueryEngine/Codegen/SqlValues/Merge.h"
#include "QueryEngine/Codegen/SqlValues/StringPasses.h"
#include "Shared/Packed.h"

namespace kiln {
namespace {

/// Calls `visit` with each element, and its position from 1.
void forEachNumbered(const FunctionCall& call, const SqlValue& list,
                     FunctionRef<void(const Item&, const SqlValue&)> visit) {
  if (!call.lambda) call.unsupported("without a lambda");
  const Variable position = call.emitter().variable(call.emitter().constant(kI32, 0));
  forEachItem(call.context, list, [&](const Item& item, Label) {
    call.context.poll();  // The lambda may have loops of its own.
    position.set(position.get() + 1);
    visit(item, SqlValue::integer(TypeId::Int64, position.get(), {0, list.facts.range.max}));
  });
}

SqlValue transformList(const FunctionCall& call) {
  const int width = packedWidth(call.type.element());
  const int before = packedWidth(call[0].type().element());
  GrowingString result(call, width != 0 && before != 0
                                 ? countItems(call.context, call[0]) * (1 + width)
                                 : byteCount(call[0]) + 32);
  forEachNumbered(call, call[0], [&](const Item& item, const SqlValue& position) {
    result.appendItem(call.ofType(call.lambda({item.value, position}), call.type.element()));
  });
  return result.value(
      call.type, width != 0 ? call[0].facts.range.max / (1 + before) * (1 + width) : INT32_MAX);
}

SqlValue filterList(const FunctionCall& call) {
  GrowingString result(call, byteCount(call[0]));
  forEachNumbered(call, call.ofType(call[0], call.type),
                  [&](const Item& item, const SqlValue& position) {
                    const Bool kept =
                        call.ofType(call.lambda({item.value, position}), TypeId::Boolean).isTrue();
                    call.emitter().ifThen(kept, [&] { result.append(item.bytes); });
                  });
  return result.value(call.type, call[0].facts.range.max);
}

SqlValue reduceList(const FunctionCall& call) {
  Emitter& emit = call.emitter();
  const auto reduce = [&] {
    const SqlValue list = decode(call.context, call[0]).assumeNotNull();
    const ValueSlot total(emit, Facts::ofAny(call.type));
    const auto set = [&](const SqlValue& value) {
      total.set(conform(call.context, call.ofType(value, call.type), Facts::ofAny(call.type)));
    };
    const bool hasInitial = call.args.size() > 1;
    set(hasInitial ? call[1] : SqlValue::null(emit, call.type));
    if (!hasInitial)
      call.raiseIf(list.length == 0, "Cannot perform list_reduce on an empty input list");
    forEachNumbered(call, list, [&](const Item& item, const SqlValue& position) {
      const auto next = [&] { set(call.lambda({total.get(), item.value, position})); };
      if (hasInitial) return next();
      emit.ifThenElse(position.bits == 1, [&] { set(item.value); }, next);
    });
    return total.get();
  };
  return computeIf(call.live & !call[0].isNull, reduce).nullIf(call[0].isNull);
}

/// An aggregate of the elements that are not NULL.
class ListAggregate {
 public:
  explicit ListAggregate(const FunctionCall& call)
      : call_(call),
        emit_(call.emitter()),
        name_(lowerCase(call.requireLiteral<std::string>(1))),
        element_(call[0].type().element()),
        count_(emit_.variable(emit_.constant(kI32, 0))) {}

  SqlValue emit() {
    if (name_ == "count") {
      forEachValue([](const SqlValue&) {});
      return count().typed(TypeId::Int64);
    }
    if (name_ == "first" || name_ == "last") {
      return call_.invoke(
          "list_extract", element_,
          {call_[0], Bounded(emit_, name_ == "first" ? 1 : -1).typed(TypeId::Int64)});
    }
    const SqlValue value = ofSome();
    return value.nullIf(count() == 0);
  }

 private:
  Bounded count() const { return {count_.get(), {0, call_[0].facts.range.max}}; }

  void forEachValue(FunctionRef<void(const SqlValue&)> visit) {
    forEachItem(call_.context, call_[0], [&](const Item& item, Label) {
      emit_.ifThen(!item.value.isNull, [&] {
        visit(item.value.assumeNotNull());
        count_.set(count_.get() + 1);
      });
    });
  }

  SqlValue ofSome() {
    const bool totals = name_ == "sum" || name_ == "avg" || name_ == "mean";
    if ((totals || name_ == "product") && element_.isFloating()) return totalOfFloats();
    if (totals && (element_.isNumeric() || element_ == TypeId::Boolean)) return totalOfIntegers();
    if ((name_ == "string_agg" || name_ == "group_concat") && element_.isText()) return joined();
    if (name_ == "min" || name_ == "bool_and")
      return best([&](const SqlValue& a, const SqlValue& b) { return isLess(a, b); });
    if (name_ == "max" || name_ == "bool_or")
      return best([&](const SqlValue& a, const SqlValue& b) { return isLess(b, a); });
    if (name_ == "any_value")
      return best([&](const SqlValue&, const SqlValue&) { return emit_.boolean(false); });
    call_.unsupported(concat("with ", name_));
  }

  SqlValue totalOfFloats() {
    const bool multiplies = name_ == "product";
    const Variable total = emit_.variable(emit_.constant(kF64, multiplies ? 1 : 0));
    forEachValue([&](const SqlValue& value) {
      total.set(multiplies ? total.get() * value.bits.to(kF64) : total.get() + value.bits.to(kF64));
    });
    return SqlValue::floating(TypeId::Double, multiplies || name_ == "sum"
                                                  ? total.get()
                                                  : total.get() / count().as(kF64));
  }

  SqlValue totalOfIntegers() {
    const Range range = rangeOf(IntOp::Multiply, element_.range(), {0, call_[0].facts.range.max})
                            .value_or(Range{kInt128Min, kInt128Max});
    const Variable total = emit_.variable(emit_.constant(narrowestInteger(range), 0));
    forEachValue([&](const SqlValue& value) {
      const auto [sum, overflowed] =
          withOverflow(IntOp::Add, total.get(), value.bits.to(total.get().type()));
      if (range.max == kInt128Max)
        call_.raiseIf(overflowed, "Overflow in a sum: it does not fit a HUGEINT");
      total.set(sum);
    });
    const SqlValue sum = SqlValue::integer(typeOfSum(element_), total.get(), range);
    return name_ == "sum" ? sum
                          : call_.invoke("average_of", TypeId::Double,
                                         {sum, maximum(count(), 1).typed(TypeId::Int64)});
  }

  SqlValue joined() {
    const SqlValue separator =
        call_.args.size() > 2 ? call_[2] : literalValue(call_.context, ",", TypeId::Varchar);
    GrowingString text(call_, byteCount(call_[0]) + byteCount(separator) * 8);
    forEachValue([&](const SqlValue& value) {
      emit_.ifThen(count() != 0, [&] { text.append(separator); });
      text.append(value);
    });
    return text.value(TypeId::Varchar, call_[0].facts.range.max * (1 + separator.facts.range.max));
  }

  Bool isLess(const SqlValue& a, const SqlValue& b) const {
    return lessValues(call_.context, comparisonKey(call_, a), comparisonKey(call_, b));
  }

  SqlValue best(FunctionRef<Bool(const SqlValue& next, const SqlValue& best)> beats) {
    Facts facts = Facts::ofAny(element_);
    if (element_.isString())
      facts = {element_, true, {0, call_[0].facts.range.max}, nullptr, call_[0].facts.ascii};
    const ValueSlot best(emit_, facts);
    best.set(conform(call_.context, SqlValue::null(emit_, element_), facts));
    forEachValue([&](const SqlValue& value) {
      const Bool wins =
          (count() == 0) | computeIf(count() != 0, [&] {
                             return SqlValue::boolean(beats(value, best.get().assumeNotNull()));
                           }).isTrue();
      emit_.ifThen(wins, [&] { best.set(value); });
    });
    return best.get();
  }

  const FunctionCall& call_;
  Emitter& emit_;
  std::string name_;
  Type element_;
  Variable count_;
};

SqlValue aggregateList(const FunctionCall& call) {
  return call.ofType(ListAggregate(call).emit(), call.type);
}

/// The sums go from the first element to the last, as DuckDB's do, and so give its very bits.
SqlValue compareVectors(const FunctionCall& call) {
  Emitter& emit = call.emitter();
  if (call[0].type().element() != call.type || call[1].type().element() != call.type)
    call.unsupported();
  call.raiseIf(call[0].length != call[1].length,
               concat(call.name, ": list dimensions must be equal"));
  const auto has = [&](std::string_view word) {
    return call.name.find(word) != std::string_view::npos;
  };
  const bool isCosine = has("cosine") || has("<=>");
  const bool isEuclidean = !isCosine && !has("product");
  const Value zero = emit.constant(Facts{call.type}.irType(), 0);
  const std::array sums{emit.variable(zero), emit.variable(zero), emit.variable(zero)};
  const Variable anyNull = emit.variable(emit.boolean(false));
  forEachPiece(call.context, call[0], [&](const Value& at, const Value& size, Label) {
    const int stride = 1 + packedWidth(call.type);
    emit.forRange(divideUnsigned(at + (stride - 1), stride) * stride, at + size, stride,
                  [&](const Value& offset) {
                    const SqlValue x = itemAt(call[0], offset, call.type).value;
                    const SqlValue y = itemAt(call[1], offset, call.type).value;
                    anyNull.set(anyNull.test() | x.isNull | y.isNull);
                    sums[0].set(sums[0].get() + (isEuclidean ? (x.bits - y.bits) * (x.bits - y.bits)
                                                             : x.bits * y.bits));
                    if (!isCosine) return;
                    sums[1].set(sums[1].get() + x.bits * x.bits);
                    sums[2].set(sums[2].get() + y.bits * y.bits);
                  });
  });
  call.raiseIf(anyNull.test(), concat(call.name, ": an argument can not contain NULL values"));
  const Value sum = sums[0].get();
  if (!isCosine)
    return SqlValue::floating(
        call.type, isEuclidean ? floatIntrinsic("llvm.sqrt", sum) : (has("negative") ? -sum : sum));
  const Value ratio = sum / floatIntrinsic("llvm.sqrt", sums[1].get() * sums[2].get());
  const Value cosine = select(ratio > -1, select(ratio < 1, ratio, 1), -1);  // NaN gives -1.
  return SqlValue::floating(call.type, has("similarity") ? cosine : -cosine + 1)
      .nullIf(call[0].length == 0);
}

}  // namespace

ScalarEmitters listFolds() {
  return KILN_EMITTERS(transformList, filterList, reduceList, aggregateList, compareVectors);
}

}  // namespace kiln
