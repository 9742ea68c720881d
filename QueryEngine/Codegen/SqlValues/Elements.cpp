#include "QueryEngine/Codegen/SqlValues/Elements.h"

#include "QueryEngine/Codegen/SqlValues/Calendar.h"
#include "QueryEngine/Codegen/SqlValues/Evaluate.h"
#include "QueryEngine/Codegen/SqlValues/Items.h"
#include "Shared/Packed.h"

namespace kiln {
namespace {

/// Whether a step goes up, and whether it goes down.
std::pair<Bool, Bool> directionOf(const FunctionCall& call, const SqlValue& step) {
  if (step.type() != TypeId::Interval) return {step.bits > 0, step.bits < 0};
  const auto [months, days, micros] = Interval::of(step);
  const Bool up = (months > 0) | (days > 0) | (micros > 0);
  const Bool down = (months < 0) | (days < 0) | (micros < 0);
  call.raiseIf(isInfiniteMoment(call[0]) | isInfiniteMoment(call[1]),
               "Interval infinite bounds not supported");
  call.raiseIf(up & down, "Interval with mix of negative/positive entries not supported");
  return {up, down};
}

}  // namespace

Elements Elements::ofList(ValueContext& context, const SqlValue& list) {
  const SqlValue plain = decode(context, list);
  Emitter& emit = context.emitter();
  const Variable offset = emit.variable(emit.constant(kI32, 0));
  const Value end = select(!plain.isNull, plain.length, 0);
  return {[offset, end] { return offset.get() < end; },
          [offset, plain] {
            const Item item = itemAt(plain, offset.get(), plain.type().element());
            offset.set(offset.get() + item.bytes.length);
            return item.value;
          },
          plain.facts.range.max / (1 + packedWidth(plain.type().element()))};
}

Elements Elements::ofSeries(const FunctionCall& call) {
  Emitter& emit = call.emitter();
  if (call.args.size() > 3) call.unsupported();
  FunctionCall all = call;
  for (SqlValue& arg : all.args) {
    all.live = all.live & !arg.isNull;
    arg = arg.assumeNotNull();
  }
  if (all.args.size() == 1)
    all.args.insert(all.args.begin(), Bounded(emit, 0).typed(TypeId::Int64));
  if (all.args.size() == 2) all.args.push_back(Bounded(emit, 1).typed(TypeId::Int64));

  const auto [up, down] = directionOf(all, all[2]);
  const Range range = all[0].facts.range.unite(all[1].facts.range);
  const Variable current = emit.variable(all[0].bits.to(kI64));
  const Variable goesOn = emit.variable(all.live & (up | down));
  const auto hasNext = [=, end = all[1].bits.to(kI64),
                        inclusive = emit.boolean(call.name != "range")] {
    const Value now = current.get();
    return goesOn.test() & (Bool(select(up, now<end, now> end)) | (inclusive & (now == end)));
  };
  all.live = emit.boolean(true);
  const auto take = [=] {
    const SqlValue value = SqlValue::integer(all[0].type(), current.get(), range);
    if (all[2].type() == TypeId::Interval) {
      current.set(all.invoke("+", value.type(), {value, all[2]}).bits.to(kI64));
    } else {
      const auto [next, overflowed] = withOverflow(IntOp::Add, current.get(), all[2].bits.to(kI64));
      current.set(next);
      goesOn.set(!overflowed);
    }
    return value;
  };
  return {hasNext, take, static_cast<Int128>(range.span()) + 1};
}

}  // namespace kiln
