#include "QueryEngine/Codegen/Tuples/KeyLayout.h"

#include "QueryEngine/Codegen/SqlValues/Evaluate.h"
#include "QueryEngine/Codegen/SqlValues/StringPasses.h"
#include "Shared/Forced.h"

namespace kiln {
namespace {

Value hashPart(PipelineBuilder& kernel, const SqlValue& part) {
  Emitter& emit = kernel.emitter();
  const Variable hash = emit.variable(emit.constant(kI64, -1));
  emit.ifThen(!part.isNull, [&] {
    if (part.facts.isPlainString()) {
      hash.set(hashString(kernel, part.assumeNotNull()));
    } else if (part.bits.type() == kI128) {
      hash.set(part.bits.to(kI64) + mixBits((part.bits >> 64).to(kI64)));
    } else {
      hash.set(part.bits.to(kI64));
    }
  });
  return hash.get();
}

/// The code of a plain string in a dictionary, by binary search, or -1.
SqlValue findCode(ValueContext& context, const ColumnPtr& dictionary, const SqlValue& text) {
  Emitter& emit = context.emitter();
  const auto last = static_cast<Int128>(dictionary->rows()) - 1;
  const Variable low = emit.variable(emit.constant(kI64, 0));
  const Variable high = emit.variable(context.argument(kI64, last));
  emit.whileLoop([&] { return low.get() < high.get(); },
                 [&] {
                   const Value middle = (low.get() + high.get()) >> 1;
                   const Bool below = lessValues(context, context.load(dictionary, middle), text);
                   low.set(select(below, middle + 1, low.get()));
                   high.set(select(below, high.get(), middle));
                 });
  const Bool found = equalValues(context, context.load(dictionary, low.get()), text);
  return SqlValue::integer(TypeId::Int64, select(found, low.get(), -1), {-1, last});
}

/// `value`, which is not NULL, as an integer or a code of `facts`' dictionary.
SqlValue asNumber(PipelineBuilder& kernel, const SqlValue& value, const Facts& facts) {
  if (value.facts.dictionary == facts.dictionary) return value;
  const auto find = [&](ValueContext& context, const SqlValue& text) {
    return findCode(context, facts.dictionary, text);
  };
  return value.facts.isCoded() ? kernel.perEntry(value, find) : find(kernel, value);
}

SqlValue adoptPart(PipelineBuilder& kernel, const SqlValue& value, const Facts& facts,
                   Label absent) {
  Emitter& emit = kernel.emitter();
  if (!facts.nullable) emit.jumpIf(value.isNull, absent);
  const Bool isNull = facts.nullable ? value.isNull : emit.boolean(false);
  if (facts.isPlainString()) return decode(kernel, facts.nullable ? value : value.assumeNotNull());

  const Variable bits = emit.variable(emit.constant(facts.irType(), 0));
  emit.ifThen(!isNull, [&] {
    const SqlValue number = asNumber(kernel, value.assumeNotNull(), facts);
    if (!facts.range.contains(number.facts.range)) {
      const IrType both = narrowestInteger(facts.range.unite(number.facts.range));
      const Value span = kernel.argument(both, static_cast<Int128>(facts.range.span()));
      emit.jumpIf(lessUnsigned(span, offsetFrom(kernel, number.bits, facts.range.min, both)),
                  absent);
    }
    bits.set(number.bits.to(facts.irType()));
  });
  return {.facts = facts, .bits = bits.get(), .isNull = isNull};
}

}  // namespace

SqlValue keyPart(const SqlValue& value) {
  return value.type().isFloating() || value.type() == TypeId::Interval ? orderedInteger(value)
                                                                       : value;
}

std::optional<Key> keyAhead(PipelineBuilder& kernel, std::span<const Lazy> sources,
                            double tableBytes, double rowsHere) {
  constexpr unsigned kRowsAhead = 32;
  // Where few rows get here, most of what is fetched would be for others.
  const bool pays =
      tableBytes > kCacheBytes && 4 * rowsHere >= static_cast<double>(kernel.knownRows());
  if (!kernel.builder().traits().prefetches || !(pays || isForced(Forced::Prefetching)) ||
      sources.empty() || !std::ranges::all_of(sources, &LazyValue::canLookAhead)) {
    return std::nullopt;
  }
  Key key;
  for (const Lazy& source : sources) key.push_back(keyPart(source->ahead(kernel, kRowsAhead)));
  return key;
}

Value mixBits(const Value& bits) {
  const Value once = (bits ^ shiftRightUnsigned(bits, 32)) * 0x9E3779B97F4A7C15;
  return (once ^ shiftRightUnsigned(once, 32)) * 0xD6E8FEB86659FD93;
}

KeyLayout::KeyLayout(const Key& example) {
  UInt128 domain = 1;
  bool packs = true;
  for (const SqlValue& part : example) {
    parts_.push_back(part.facts);
    packs = packs && !part.facts.isPlainString() && part.facts.range.span() < UINT64_MAX - 1;
    if (!packs) continue;
    sizes_.push_back(static_cast<uint64_t>(part.facts.range.span()) +
                     (part.facts.nullable ? 2 : 1));
    domain *= sizes_.back();
    packs = domain <= UINT64_MAX;
  }
  domain_ = packs ? std::optional(static_cast<uint64_t>(domain)) : std::nullopt;
}

IrType KeyLayout::packedType() const { return domain_ && *domain_ <= UINT32_MAX ? kI32 : kI64; }

Value KeyLayout::pack(PipelineBuilder& kernel, const Key& key) const {
  const IrType type = packedType();
  Value packed = kernel.emitter().constant(type, 0);
  for (size_t i = 0; i < key.size(); ++i) {
    Value digit = offsetFrom(kernel, key[i].bits, parts_[i].range.min, type);
    if (parts_[i].nullable) {
      digit = select(key[i].isNull, kernel.argument(type, sizes_[i] - 1), digit);
    }
    packed = i == 0 ? digit : packed * kernel.argument(type, sizes_[i]) + digit;
  }
  return packed;
}

Key KeyLayout::unpack(PipelineBuilder& kernel, const Value& packed) const {
  const IrType type = packedType();
  Key key(parts_.size());
  Value rest = packed.toUnsigned(type);
  for (size_t i = parts_.size(); i-- > 0;) {
    const Facts& facts = parts_[i];
    Value digit = rest;
    if (i > 0) {
      const Value size = kernel.argument(type, sizes_[i]);
      rest = divideUnsigned(rest, size);
      digit = digit - rest * size;
    }
    key[i] = {
        .facts = facts,
        .bits = digit.toUnsigned(facts.irType()) + kernel.argument(facts.irType(), facts.range.min),
        .isNull = facts.nullable ? digit == kernel.argument(type, sizes_[i] - 1)
                                 : kernel.emitter().boolean(false)};
  }
  return key;
}

Value KeyLayout::hash(PipelineBuilder& kernel, const Key& key) const {
  Value hash = kernel.emitter().constant(kI64, 0);
  for (const SqlValue& part : key) hash = mixBits(hash + hashPart(kernel, part));
  return hash;
}

void KeyLayout::requireEqual(PipelineBuilder& kernel, const Key& a, const Key& b, Label different) {
  Emitter& emit = kernel.emitter();
  for (size_t i = 0; i < a.size(); ++i) {
    emit.jumpIf(a[i].isNull ^ b[i].isNull, different);
    emit.ifThen(!a[i].isNull, [&] {
      emit.jumpIf(a[i].facts.isPlainString()
                      ? !equalValues(kernel, a[i].assumeNotNull(), b[i].assumeNotNull())
                      : a[i].bits != b[i].bits,
                  different);
    });
  }
}

Key KeyLayout::adopt(PipelineBuilder& kernel, const Key& foreign, Label absent) const {
  Key key;
  for (size_t i = 0; i < foreign.size(); ++i) {
    key.push_back(adoptPart(kernel, foreign[i], parts_[i], absent));
  }
  return key;
}

}  // namespace kiln
