#include "QueryEngine/Codegen/SqlValues/SqlValue.h"

#include <bit>

#include "QueryEngine/Codegen/SqlValues/Evaluate.h"
#include "Shared/Unsupported.h"

namespace kiln {

IrType narrowestInteger(const Range& range) {
  if (Range{INT32_MIN, INT32_MAX}.contains(range)) return kI32;
  return Range{INT64_MIN, INT64_MAX}.contains(range) ? kI64 : kI128;
}

Facts Facts::ofAny(const Type& type) {
  Facts facts{.type = type, .nullable = true};
  if (!type.isFloating()) facts.range = type.isString() ? Range{0, INT32_MAX} : type.range();
  return facts;
}

IrType Facts::irType() const {
  if (type.isFloating()) return type.id() == TypeId::Float ? kF32 : kF64;
  return isPlainString() ? kPtr : narrowestInteger(range);
}

SqlValue SqlValue::integer(const Type& type, const Value& bits, const Range& range) {
  return {.facts = {.type = type, .range = range},
          .bits = bits.to(narrowestInteger(range)),
          .isNull = bits.emitter().boolean(false)};
}

SqlValue SqlValue::boolean(const Bool& value) {
  return integer(TypeId::Boolean, value.toUnsigned(kI32), {0, 1});
}

SqlValue SqlValue::floating(const Type& type, const Value& bits) {
  return {.facts = {.type = type}, .bits = bits, .isNull = bits.emitter().boolean(false)};
}

SqlValue SqlValue::string(const Value& bytes, const Value& length, Int128 maxBytes, bool ascii) {
  const Range lengths{0, maxBytes < INT32_MAX ? maxBytes : INT32_MAX};
  return {.facts = {.type = TypeId::Varchar, .range = lengths, .ascii = ascii},
          .bits = bytes,
          .length = length.to(kI32),
          .isNull = bytes.emitter().boolean(false)};
}

SqlValue SqlValue::null(Emitter& emit, const Type& type) {
  const Facts facts{.type = type, .nullable = true, .ascii = true};
  return {.facts = facts,
          .bits = emit.constant(facts.irType(), 0),
          .length = type.isString() ? emit.constant(kI32, 0) : Value(),
          .isNull = emit.boolean(true)};
}

SqlValue SqlValue::as(const Type& string) const {
  SqlValue result = *this;
  if (string.isString() && type().isString()) result.facts.type = string;
  return result;
}

SqlValue SqlValue::nullIf(const Bool& condition) const {
  if (condition.isAlways(false)) return *this;
  SqlValue result{.facts = facts, .bits = bits, .length = length, .isNull = isNull | condition};
  result.facts.nullable = true;
  return result;
}

SqlValue SqlValue::assumeNotNull() const {
  SqlValue result = *this;
  result.facts.nullable = false;
  result.isNull = emitter().boolean(false);
  return result;
}

Bool SqlValue::isTrue() const { return (!isNull) & (bits != 0); }
Bool SqlValue::isFalse() const { return (!isNull) & (bits == 0); }

namespace {

SqlValue floatArgument(ValueContext& context, double number, const Type& type) {
  return SqlValue::floating(
      type, type.id() == TypeId::Float
                ? context.argument(kF32, std::bit_cast<uint32_t>(static_cast<float>(number)))
                : context.argument(kF64, std::bit_cast<uint64_t>(number)));
}

SqlValue stringArgument(ValueContext& context, const std::string& text) {
  bool ascii = true;
  for (const char c : text) ascii = ascii && (c & 0x80) == 0;
  const auto size = static_cast<Int128>(text.size());
  const Value bytes = context.constantBytes(text);
  SqlValue result = SqlValue::string(bytes, context.argument(kI32, size), size, ascii);
  result.facts.range.min = size;
  return result;
}

SqlValue argumentFor(ValueContext& context, const Scalar& value, const Type& type) {
  if (const auto* integer = std::get_if<Int128>(&value); integer != nullptr && type.isIntegral()) {
    const Range range{*integer, *integer};
    return SqlValue::integer(type, context.argument(narrowestInteger(range), *integer), range);
  }
  if (const auto* number = std::get_if<double>(&value); number != nullptr && type.isFloating()) {
    return floatArgument(context, *number, type);
  }
  if (const auto* text = std::get_if<std::string>(&value); text != nullptr && type.isString()) {
    return stringArgument(context, *text).as(type);
  }
  throw notSupported("a literal of type ", type.name());
}

}  // namespace

SqlValue literalValue(ValueContext& context, const Scalar& value, const Type& type) {
  if (isNull(value)) return SqlValue::null(context.emitter(), type);
  SqlValue result = argumentFor(context, value, type);
  result.constant = value;
  if (const auto* number = std::get_if<double>(&value)) result.facts.magnitude = std::abs(*number);
  return result;
}

}  // namespace kiln
