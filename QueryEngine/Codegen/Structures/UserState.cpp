#include "QueryEngine/Codegen/Structures/UserState.h"

#include <span>

#include "QueryEngine/Codegen/SqlValues/UserFunctions.h"
#include "QueryEngine/Ir/Machine.h"
#include "Shared/Text.h"

namespace kiln {
namespace {

/// As a balanced tree, through which LLVM finds a word again.
// NOLINTNEXTLINE(misc-no-recursion)
Value joinWords(std::span<const Value> words) {
  if (words.size() == 1) return words[0];
  const size_t half = words.size() / 2;
  const IrType type = IrType::integer(64 * static_cast<int>(words.size()));
  const Value low = joinWords(words.first(half)).toUnsigned(type);
  return low | (joinWords(words.subspan(half)).toUnsigned(type) << (64 * half));
}

Value fieldOf(const Value& packed, size_t offset, IrType type) {
  return shiftRightUnsigned(packed, 8 * offset).to(IrType::integer(type.bits)).bitcast(type);
}

}  // namespace

UserState::UserState(Emitter& emit, UserFunctionPtr function)
    : function_(std::move(function)),
      added_(fieldsAddedBy(emit, function_->code, function_->name + "_merge")) {
  if (added_ && !added_->empty() &&
      added_->back().offset + added_->back().type.bytes() > function_->stateBytes) {
    throw InputError(concat("The state of ", function_->name, " has more than the ",
                            function_->stateBytes, " bytes that are given as its size"));
  }
}

IrType UserState::type() const { return IrType::integer(64 * static_cast<int>(words())); }

void UserState::invoke(std::string_view step, const std::vector<Value>& args) const {
  callForeign(args[0].emitter(), function_->code, concat(function_->name, '_', step), kVoid, args);
}

Value UserState::initial(Emitter& emit) const {
  const Value address = emit.stackBytes(8 * words());
  for (size_t i = 0; i < words(); ++i) emit.store(address + 8 * i, emit.constant(kI64, 0));
  invoke("init", {address});
  return address;
}

Value UserState::unpack(const Value& state) const {
  Emitter& emit = state.emitter();
  const Value address = initial(emit);
  for (size_t at = 0; at < 8 * words(); at += 8) {
    emit.store(address + at, emit.load(kI64, address + at) ^ fieldOf(state, at, kI64));
  }
  return address;
}

Value UserState::repack(const Value& address) const {
  Emitter& emit = address.emitter();
  const Value neutral = initial(emit);
  std::vector<Value> parts;
  for (size_t at = 0; at < 8 * words(); at += 8) {
    parts.push_back(emit.load(kI64, address + at) ^ emit.load(kI64, neutral + at));
  }
  return joinWords(parts);
}

Value UserState::pack(const std::vector<Value>& passed) const {
  const Value counts = passed[0].emitter().constant(kI64, 1);
  std::vector parts{counts};
  for (const Value& value : passed) {
    parts.push_back(value.bitcast(IrType::integer(value.type().bits)).toUnsigned(kI64));
  }
  if (parts.size() == words()) parts.push_back(counts);
  return joinWords(parts);
}

Value UserState::update(const Value& state, const std::vector<Value>& passed) const {
  std::vector args{unpack(state)};
  args.insert(args.end(), passed.begin(), passed.end());
  invoke("update", args);
  return repack(args[0]);
}

Value UserState::combine(const Value& state, const Value& other) const {
  std::vector args{unpack(state)};
  if (other.type() == type()) {
    invoke("merge", {args[0], unpack(other)});
    return repack(args[0]);
  }
  for (const Type& parameter : function_->parameters) {
    args.push_back(fieldOf(other, 8 * args.size(), passedAs(parameter)));
  }
  state.emitter().ifThen(other.to(kI64) != 0, [&] { invoke("update", args); });
  return repack(args[0]);
}

void UserState::combineShared(const Value& address, const Value& other,
                              std::string_view scope) const {
  Emitter& emit = address.emitter();
  if (added_) {
    const Value part = other.type() == type() ? other : combine(emit.constant(type(), 0), other);
    for (const auto& [offset, fieldType] : *added_) {
      const Value field = fieldOf(part, offset, fieldType);
      emit.ifThen(field != 0, [&] { atomicUpdate(AtomicOp::Add, address + offset, field, scope); });
    }
    return;
  }
  const Variable seen = emit.variable(atomicLoad(kI64, address, Ordering::Relaxed, scope));
  emit.loop([&](Label done) {
    const Value before = seen.get();
    const Value after = combine(before, other);
    emit.jumpIf(after == before, done);
    seen.set(atomicCompareExchange(address, before, after, Ordering::Relaxed, scope));
    emit.jumpIf(seen.get() == before, done);
  });
}

}  // namespace kiln
