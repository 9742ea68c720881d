#include <algorithm>
#include <bit>
#include <cmath>

#include "QueryEngine/Codegen/SqlValues/Comparison.h"
#include "QueryEngine/Codegen/SqlValues/Dictionary.h"
#include "QueryEngine/Codegen/SqlValues/Merge.h"

namespace kiln {
namespace {

/// Up to this many candidates are compared one by one.
constexpr size_t kFewCandidates = 8;
/// A bitmap of this many bits is small whatever the number of candidates.
constexpr UInt128 kSmallBitmap = 1 << 16;

Bool isInBitmap(ValueContext& context, const Value& bits, const std::vector<Int128>& members) {
  const auto count = static_cast<size_t>(members.back() - members.front()) + 1;
  std::vector<uint32_t> words(count / 32 + 1);
  for (const Int128 member : members) {
    const auto position = static_cast<size_t>(member - members.front());
    words[position / 32] |= 1U << position % 32;
  }
  // Whatever lies outside reads the clear bit after the last.
  const Value offset = bits - context.argument(bits.type(), members.front());
  const Value limit = context.argument(bits.type(), count);
  const Value position = select(lessUnsigned(offset, limit), offset, limit).to(kI32);
  Emitter& emit = context.emitter();
  const Value table = constantArray(context, words);
  const Value word = emit.loadInvariant(kI32, emit.element(table, kI32, position >> 5));
  return ((word >> (position & 31)) & 1) != 0;
}

Bool isInWord(ValueContext& context, const Value& bits, const std::vector<Int128>& members) {
  uint64_t word = 0;
  for (const Int128 member : members) word |= uint64_t{1} << static_cast<int>(member);
  return ((context.argument(kI64, word) >> (bits & 63).to(kI64)) & 1) != 0;
}

/// The position of the last of `count` items for which `isAfter` does not hold, or else 0.
Value lastNotAfter(ValueContext& context, size_t count, FunctionRef<Bool(const Value&)> isAfter) {
  Emitter& emit = context.emitter();
  const Variable first = emit.variable(emit.constant(kI32, 0));
  const Variable remaining = emit.variable(context.argument(kI32, count));
  emit.whileLoop([&] { return remaining.get() > 1; },
                 [&] {
                   const Value half = remaining.get() >> 1;
                   const Value middle = first.get() + half;
                   const Bool after = isAfter(middle);
                   first.set(select(after, first.get(), middle));
                   remaining.set(remaining.get() - half);
                 });
  return first.get();
}

Bool isInSortedTable(ValueContext& context, const Value& bits, const std::vector<Int128>& members) {
  const IrType type = bits.type();
  std::string bytes;
  for (const Int128& member : members) {
    bytes.append(reinterpret_cast<const char*>(&member), static_cast<size_t>(type.bytes()));
  }
  Emitter& emit = context.emitter();
  const Value table = context.constantBytes(bytes);
  const auto at = [&](const Value& i) {
    return emit.loadInvariant(type, emit.element(table, type, i));
  };
  return at(lastNotAfter(context, members.size(), [&](const Value& i) { return at(i) > bits; })) ==
         bits;
}

/// Safe for any bits.
Bool isAmongIntegers(ValueContext& context, const Bounded& value, std::vector<Int128> members) {
  std::erase_if(members, [&](Int128 member) { return !value.range().contains(member); });
  std::sort(members.begin(), members.end());
  members.erase(std::unique(members.begin(), members.end()), members.end());
  if (members.size() > 2 && Range{0, 63}.contains(value.range())) {
    return isInWord(context, value.bits(), members);
  }
  if (members.size() <= kFewCandidates) {
    Bool found = context.emitter().boolean(false);
    for (const Int128 member : members) {
      found = found | (value.bits() == context.argument(value.bits().type(), member));
    }
    return found;
  }
  const UInt128 largestBitmap =
      std::clamp<UInt128>(UInt128{members.size()} * 256, kSmallBitmap, 1 << 30);
  return Range{members.front(), members.back()}.span() < largestBitmap
             ? isInBitmap(context, value.bits(), members)
             : isInSortedTable(context, value.bits(), members);
}

/// As `orderedInteger` gives it.
template <typename Float, typename Bits>
Int128 orderedBits(double number) {
  const auto canonical =
      std::isnan(number) ? std::numeric_limits<Float>::quiet_NaN() : static_cast<Float>(number) + 0;
  const auto bits = std::bit_cast<Bits>(canonical);
  return bits < 0 ? bits ^ std::numeric_limits<Bits>::max() : bits;
}

/// The integers that stand for `literals` in `orderedInteger(value)`.
std::vector<Int128> orderedMembers(const SqlValue& value, const std::vector<Scalar>& literals) {
  std::vector<Int128> members;
  for (const Scalar& literal : literals) {
    if (const auto* text = std::get_if<std::string>(&literal)) {
      const CodeRange codes = codesEqualTo(*value.facts.dictionary, *text);
      if (codes.begin != codes.end) members.push_back(codes.begin);
    } else if (const auto* number = std::get_if<double>(&literal)) {
      members.push_back(value.type().id() == TypeId::Float ? orderedBits<float, int32_t>(*number)
                                                           : orderedBits<double, int64_t>(*number));
    } else {
      members.push_back(std::get<Int128>(literal));
    }
  }
  return members;
}

Bool isAmongEach(ValueContext& context, const SqlValue& value,
                 const std::vector<Scalar>& literals) {
  Bool found = context.emitter().boolean(false);
  for (const Scalar& literal : literals) {
    found = found | equalValues(context, value, literalValue(context, literal, value.type()));
  }
  return found;
}

Bool isAmongLongStrings(ValueContext& context, const SqlValue& value,
                        std::vector<Scalar> literals) {
  if (literals.size() <= kFewCandidates) return isAmongEach(context, value, literals);
  std::vector<std::string> texts;
  texts.reserve(literals.size());
  for (Scalar& literal : literals) texts.push_back(std::move(std::get<std::string>(literal)));
  return lookUp(context, makeDictionary(std::move(texts), value.type()), value).found;
}

Bool isAmongStrings(ValueContext& context, const SqlValue& value, std::vector<Scalar> literals) {
  std::vector<Int128> packed;
  std::vector<Scalar> longer;
  for (Scalar& literal : literals) {
    if (const auto word = packShortString(std::get<std::string>(literal))) {
      packed.push_back(*word);
    } else {
      longer.push_back(std::move(literal));
    }
  }
  const Bool found = isAmongIntegers(context, packShortString(value), std::move(packed));
  return found | isAmongLongStrings(context, value, std::move(longer));
}

}  // namespace

Lookup lookUp(ValueContext& context, const ColumnPtr& dictionary, const SqlValue& value) {
  const Value code = lastNotAfter(context, dictionary->rows(), [&](const Value& i) {
    return lessValues(context, value, context.load(dictionary, i));
  });
  return {code, equalValues(context, value, context.load(dictionary, code))};
}

Bool isAmong(const FunctionCall& call, std::vector<Scalar> literals) {
  const SqlValue& value = call[0];
  if (literals.empty() || value.isNull.isAlways(true)) return call.emitter().boolean(false);
  if (value.type().id() == TypeId::Other) call.unsupported();
  if (value.facts.isPlainString()) {
    const auto search = [&](const FunctionCall& strict) {
      return SqlValue::boolean(isAmongStrings(call.context, strict[0], std::move(literals)));
    };
    return call.apply(Fact::None, search).isTrue();
  }
  if (value.type().id() == TypeId::Interval) {
    return (!value.isNull) & isAmongEach(call.context, value, literals);
  }
  return (!value.isNull) & isAmongIntegers(call.context, Bounded(orderedInteger(value)),
                                           orderedMembers(value, literals));
}

}  // namespace kiln
