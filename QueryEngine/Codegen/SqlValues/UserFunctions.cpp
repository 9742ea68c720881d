#include "QueryEngine/Codegen/SqlValues/UserFunctions.h"

#include <algorithm>
#include <cstddef>

#include "QueryEngine/Arrow/ArrowExport.h"
#include "QueryEngine/Codegen/SqlValues/Merge.h"
#include "QueryEngine/Target/ForeignIr.h"
#include "Shared/Text.h"
#include "kiln/UserCall.h"

namespace kiln {
namespace {

/// A `kiln_call` on the stack.
class CallRecord {
 public:
  explicit CallRecord(Emitter& emit) : emit_(emit), address_(emit.stackBytes(sizeof(kiln_call))) {}

  /// Returns its address.
  Value reset(const Value& room, const Value& roomBytes) const {
    emit_.store(address_ + offsetof(kiln_call, room), room);
    emit_.store(address_ + offsetof(kiln_call, room_bytes), roomBytes);
    emit_.store(address_ + offsetof(kiln_call, wanted_bytes), emit_.constant(kI32, 0));
    emit_.store(address_ + offsetof(kiln_call, is_null), emit_.constant(kI8, 0));
    emit_.store(address_ + offsetof(kiln_call, failed), emit_.constant(kI8, 0));
    return address_;
  }

  Value wantedBytes() const {
    return emit_.load(kI32, address_ + offsetof(kiln_call, wanted_bytes));
  }
  Bool isNull() const { return emit_.load(kI8, address_ + offsetof(kiln_call, is_null)) != 0; }
  Bool failed() const { return emit_.load(kI8, address_ + offsetof(kiln_call, failed)) != 0; }

 private:
  Emitter& emit_;
  Value address_;
};

/// Emits `invoke` until it has had room enough, and returns what it gave then.
Value callWithRoom(const FunctionCall& call, const CallRecord& record,
                   FunctionRef<Value(const Value& record)> invoke) {
  constexpr int kMostAtFirst = 1 << 16;
  Emitter& emit = call.emitter();
  const Variable wanted = emit.variable(emit.constant(kI32, kFirstRoomBytes));
  for (const SqlValue& arg : call.args) {
    if (arg.facts.isPlainString())
      wanted.set(wanted.get() + select(!arg.isNull, minimum(arg.length, kMostAtFirst), 0));
  }
  const Variable result = emit.variable(passedAs(call.type));
  emit.loop([&](Label done) {
    call.context.poll();
    const Value bytes = wanted.get();
    call.context.withPassingStrings(
        [&] { result.set(invoke(record.reset(call.context.allocateBytes(bytes), bytes))); });
    wanted.set(record.wantedBytes());
    if (call.type.isString()) {
      const Bool hasText = !(record.isNull() | record.failed());
      wanted.set(maximum(wanted.get(), select(hasText, result.get(), 0)));
    }
    emit.jumpIf(wanted.get() <= bytes, done);
  });
  return result.get();
}

/// The value that a function has returned, which is not NULL.
SqlValue checkedResult(const FunctionCall& call, const UserFaults& faults, const Value& result) {
  if (call.type.isFloating()) return SqlValue::floating(call.type, result);
  if (call.type.isString()) {
    call.raiseIf(result < 0, faults.notText);
    const Value text = call.context.allocateBytes(result);  // The start of the call's room.
    call.raiseIf(call.emitter().callRuntime("kiln_is_utf8", kI32, {text, result}) == 0,
                 faults.notText);
    return SqlValue::string(text, result, INT32_MAX, false);
  }
  const int bits = result.type().bits;
  const Range allowed = call.type.range();
  const Int128 least = allowed.min < 0 ? -(Int128{1} << (bits - 1)) : 0;
  const Range possible{least, least + (Int128{1} << bits) - 1};
  const IrType wide = narrowestInteger(possible);
  const Bounded value(least < 0 ? result.to(wide) : result.toUnsigned(wide), possible);
  return call.checked(value, allowed, faults.outOfRange).typed(call.type);
}

/// Beneath a NULL the function gets zeros, and so the empty string.
void appendWithNull(ValueContext& context, const SqlValue& value, std::vector<Value>& passed) {
  const size_t first = passed.size();
  appendPassed(context,
               computeIf(!value.isNull, [&] { return decode(context, value).assumeNotNull(); }),
               passed);
  passed.back() = select(!value.isNull, passed.back(), 0);
  if (value.type().isString())
    passed[first] = select(!value.isNull, passed[first], context.constantBytes(""));
  passed.push_back(value.isNull);
}

}  // namespace

IrType passedAs(const Type& type) {
  if (type.isFloating()) return Facts{type}.irType();
  if (type == TypeId::Boolean) return kI1;
  return type.isString() ? kI32 : IrType::integer(8 * std::min(arrowWidth(type), 8));
}

void appendPassed(ValueContext& context, const SqlValue& value, std::vector<Value>& passed) {
  if (!value.type().isString()) return passed.push_back(value.bits.to(passedAs(value.type())));
  const SqlValue text = decode(context, value);
  passed.insert(passed.end(), {text.bits, text.length});
}

UserFaults::UserFaults(const UserFunction& function) {
  const std::string subject =
      concat(function.isAggregate() ? "The aggregate " : "The function ", function.name);
  failed = subject + " failed";
  outOfRange = concat(subject, " gave a value beyond ", function.result.name());
  notText = subject + " gave a negative length, or text that is not UTF-8";
}

SqlValue callForResult(const FunctionCall& call, const UserFunction& function,
                       const std::string& symbol, std::vector<Value> passed) {
  Emitter& emit = call.emitter();
  const UserFaults faults(function);
  const auto invoke = [&](const Value& record) {
    if (record.exists()) passed.push_back(record);
    return callForeign(emit, function.code, symbol, passedAs(call.type), passed);
  };
  if (!call.type.isString() &&
      foreignParameterCount(emit, function.code, symbol) != passed.size() + 1) {
    return checkedResult(call, faults, invoke({}));
  }
  const CallRecord record(emit);
  const Value result = function.handlesText()
                           ? callWithRoom(call, record, invoke)
                           : invoke(record.reset(emit.constant(kPtr, 0), emit.constant(kI32, 0)));
  call.raiseIf(record.failed(), faults.failed);
  const Bool isNull = record.isNull();
  return computeIf(!isNull, [&] { return checkedResult(call, faults, result); }).nullIf(isNull);
}

SqlValue callUserFunction(const FunctionCall& call) {
  std::vector<Type> types;
  for (const SqlValue& arg : call.args) types.push_back(arg.type());
  const UserFunctionPtr function =
      requireUserFunction(call.context.userFunctions(), call.name, false, types, call.type);
  const auto emitCall = [&](const FunctionCall& needed) {
    std::vector<Value> passed;
    for (const SqlValue& arg : needed.args)
      (function->seesNulls ? appendWithNull : appendPassed)(call.context, arg, passed);
    return callForResult(needed, *function, function->name, std::move(passed));
  };
  if (!function->seesNulls) return call.apply(Fact::None, emitCall);
  return computeIf(call.live, [&] {
    return emitCall({call.context, call.name, call.type, call.args, call.emitter().boolean(true)});
  });
}

}  // namespace kiln
