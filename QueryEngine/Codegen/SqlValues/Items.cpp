#include "QueryEngine/Codegen/SqlValues/Items.h"

#include "QueryEngine/Codegen/SqlValues/Evaluate.h"
#include "QueryEngine/Codegen/SqlValues/StringPasses.h"
#include "QueryEngine/Codegen/SqlValues/Strings.h"
#include "Shared/Packed.h"

namespace kiln {
namespace {

constexpr int kLongHeader = 5;

Value loadBytes(const Value& address, int width) {
  const auto word = [&](int at) {
    return address.emitter().callRuntime("kiln_load_word", kI64, {address + at});
  };
  if (width == 1) return address.emitter().load(kI8, address);
  return width <= 8 ? word(0).to(IrType::integer(8 * width))
                    : word(0).toUnsigned(kI128) | (word(8).toUnsigned(kI128) << 64);
}

void storeBytes(const Value& address, const Value& bits) {
  Emitter& emit = address.emitter();
  for (int at = 0; at < bits.type().bytes(); at += 8) {
    emit.callRuntime("kiln_store_word", kVoid,
                     {address + at, (bits >> Int128{8} * at).to(kI64),
                      emit.constant(kI32, std::min(bits.type().bytes(), 8))});
  }
}

SqlValue numberAt(const Value& address, const Type& type) {
  const Value bits = loadBytes(address, packedWidth(type));
  if (type.isFloating()) return SqlValue::floating(type, bits.bitcast(Facts{type}.irType()));
  const Range range = type.range();
  return SqlValue::integer(type, range.min < 0 ? bits : bits.toUnsigned(narrowestInteger(range)),
                           range);
}

bool mayBeLong(const Facts& facts) { return facts.range.max + 1 >= kLongItem; }

// NOLINTBEGIN(misc-no-recursion): types nest.

/// A NULL sorts after any value, and the end of a list or a string before both.
class KeyWriter {
 public:
  KeyWriter(const FunctionCall& call, const Bounded& expected)
      : call_(call), emit_(call.emitter()), key_(call, expected) {}

  void write(const SqlValue& value) {
    const Type& type = value.type();
    if (type.id() == TypeId::Opaque) call_.unsupported(concat("with ", type.name()));
    if (type.id() == TypeId::Struct) {
      for (const SqlValue& member : membersOf(value)) writeNullable(member);
    } else if (type.isNested()) {
      forEachItem(call_.context, value,
                  [&](const Item& item, Label) { writeNullable(item.value); });
      writeByte(emit_.constant(kI8, 0));
    } else if (type.isString()) {
      writeString(value);
    } else {
      writeNumber(orderedInteger(value));
    }
  }

  SqlValue key() const { return key_.value(TypeId::Blob); }

 private:
  void writeByte(const Value& byte) { emit_.store(key_.extend(Bounded(emit_, 1)), byte); }

  void writeNullable(const SqlValue& value) {
    writeByte(value.isNull.toUnsigned(kI8) + 1);
    emit_.ifThen(!value.isNull, [&] { write(value.assumeNotNull()); });
  }

  void writeNumber(const SqlValue& number) {
    const int width = packedWidth(number.type());
    Value bits = number.bits.to(IrType::integer(8 * width));
    if (number.type().range().min < 0)
      bits = bits ^ static_cast<Int128>(UInt128{1} << (8 * width - 1));
    storeBytes(key_.extend(Bounded(emit_, width)),
               width == 1 ? bits : emit_.callIntrinsic("llvm.bswap", bits.type(), {bits}));
  }

  void writeString(const SqlValue& text) {
    const Variable end = emit_.variable(key_.extend(byteCount(text) * 2 + 1));
    forEachPiece(
        call_.context, text,
        [&](const Value& at, const Value& size, Label) {
          end.set(emit_.callRuntime("kiln_write_without_zeros", kPtr,
                                    {end.get(), text.bits + at, size}));
        },
        kBytewiseCost);
    emit_.store(end.get(), emit_.constant(kI8, 0));
    key_.cutAt(end.get() + 1);
  }

  const FunctionCall& call_;
  Emitter& emit_;
  GrowingString key_;
};

// NOLINTEND(misc-no-recursion)

}  // namespace

Item itemAt(const SqlValue& nested, const Value& offset, const Type& type) {
  Emitter& emit = nested.emitter();
  const Value address = nested.bits + offset;
  const Value header = emit.load(kI8, address).toUnsigned(kI32);
  const auto string = [&](const Value& start, const Value& length) {
    return SqlValue::string(start, length, nested.facts.range.max, nested.facts.ascii);
  };
  if (const int width = packedWidth(type)) {
    return {numberAt(address + 1, type).nullIf(header == 0),
            SqlValue::string(address, emit.constant(kI32, 1 + width), 1 + width, true)};
  }
  const Variable length = emit.variable(maximum(header - 1, 0));
  const Bool isLong = mayBeLong(nested.facts) ? header == kLongItem : emit.boolean(false);
  emit.ifRarely(isLong, [&] { length.set(loadBytes(address + 1, 4)); });
  const Value start = select(isLong, emit.constant(kI32, kLongHeader), 1);
  return {string(address + start, length.get()).as(type).nullIf(header == 0),
          string(address, start + length.get())};
}

std::vector<SqlValue> membersOf(const SqlValue& structure, size_t last) {
  std::vector<SqlValue> values;
  Value offset = structure.emitter().constant(kI32, 0);
  for (const Field& member : structure.type().members()) {
    if (values.size() > last) break;
    const Item item = itemAt(structure, offset, member.type);
    values.push_back(item.value);
    offset = offset + item.bytes.length;
  }
  return values;
}

void forEachItem(ValueContext& context, const SqlValue& list,
                 FunctionRef<void(const Item&, Label)> visit) {
  Emitter& emit = context.emitter();
  const Variable offset = emit.variable(emit.constant(kI32, 0));
  emit.loop([&](Label done) {
    emit.jumpIf(offset.get() >= list.length, done);
    pollIfLong(context, list.facts.range.max);
    const Item item = itemAt(list, offset.get(), list.type().element());
    offset.set(offset.get() + item.bytes.length);
    visit(item, done);
  });
}

Bounded countItems(ValueContext& context, const SqlValue& list) {
  if (const int width = packedWidth(list.type().element())) return byteCount(list) / (1 + width);
  const Variable count = context.emitter().variable(context.emitter().constant(kI32, 0));
  forEachItem(context, list, [&](const Item&, Label) { count.set(count.get() + 1); });
  return {count.get(), {0, list.facts.range.max}};
}

Bounded skipItems(ValueContext& context, const SqlValue& list, const Bounded& from,
                  const Bounded& count) {
  const Range offsets{0, list.facts.range.max};
  const Bounded steps = clamp(count, 0, byteCount(list)).within(offsets);
  if (const int width = packedWidth(list.type().element())) {
    return minimum(from + steps * (1 + width), byteCount(list)).within(offsets);
  }
  Emitter& emit = context.emitter();
  const Variable left = emit.variable(steps.bits());
  const Variable offset = emit.variable(from.bits());
  forEachItem(context, sliceBytes(list, from, byteCount(list)).as(list.type()),
              [&](const Item& item, Label done) {
                emit.jumpIf(left.get() == 0, done);
                left.set(left.get() - 1);
                offset.set(offset.get() + item.bytes.length);
              });
  return {offset.get(), offsets};
}

Bounded itemSize(const SqlValue& value) {
  Emitter& emit = value.emitter();
  if (const int width = packedWidth(value.type())) return {emit, 1 + width};
  const Bounded length(select(!value.isNull, value.length, 0), {0, value.facts.range.max});
  return mayBeLong(value.facts)
             ? length + select(length + 1 >= kLongItem, Bounded(emit, kLongHeader), 1)
             : length + 1;
}

void writeItem(ValueContext& context, const Value& address, const SqlValue& value) {
  Emitter& emit = context.emitter();
  if (const int width = packedWidth(value.type())) {
    const IrType type = IrType::integer(8 * width);
    emit.store(address, (!value.isNull).toUnsigned(kI8));
    storeBytes(
        address + 1,
        select(!value.isNull,
               value.type().isFloating() ? value.bits.bitcast(type) : value.bits.to(type), 0));
    return;
  }
  emit.store(address, select(!value.isNull, minimum(value.length, kLongItem - 1) + 1, 0).to(kI8));
  emit.ifThen(!value.isNull, [&] {
    const Bool isLong =
        mayBeLong(value.facts) ? value.length >= kLongItem - 1 : emit.boolean(false);
    emit.ifRarely(isLong, [&] { storeBytes(address + 1, value.length); });
    copyString(context, select(isLong, address + kLongHeader, address + 1), value.assumeNotNull());
  });
}

SqlValue packItems(const FunctionCall& call, std::vector<SqlValue> items, const Type& type) {
  Bounded total(call.emitter(), 0);
  bool ascii = true;
  for (SqlValue& item : items) {
    item = decode(call.context, item);
    total = total + itemSize(item);
    ascii = ascii && (!item.type().isString() || item.facts.ascii);
  }
  const SqlValue packed = allocateString(call, total, ascii);
  Value address = packed.bits;
  for (const SqlValue& item : items) {
    writeItem(call.context, address, item);
    address = address + itemSize(item).bits();
  }
  return packed.as(type);
}

GrowingString::GrowingString(const FunctionCall& call, const Bounded& expected) : call_(call) {
  Emitter& emit = call.emitter();
  capacity_ = emit.variable(clamp(expected, 0, INT32_MAX).as(kI32));
  start_ = emit.variable(call.context.allocateBytes(capacity_.get()));
  size_ = emit.variable(emit.constant(kI32, 0));
}

Value GrowingString::extend(const Bounded& bytes) {
  const Bounded needed = Bounded(size_.get(), {0, INT32_MAX}) + bytes;
  call_.emitter().ifRarely(needed > Bounded(capacity_.get(), {0, INT32_MAX}), [&] {
    const SqlValue larger =
        allocateString(call_, maximum(minimum(needed * 2, INT32_MAX), needed), false);
    copyString(call_.context, larger.bits, value(TypeId::Blob));
    start_.set(larger.bits);
    capacity_.set(larger.length);
  });
  const Value address = start_.get() + size_.get();
  size_.set(needed.as(kI32));
  return address;
}

void GrowingString::cutAt(const Value& end) const {
  size_.set((end.to(kI64) - start_.get().to(kI64)).to(kI32));
}

void GrowingString::append(const SqlValue& text) {
  ascii_ = ascii_ && text.facts.ascii;
  copyString(call_.context, extend(byteCount(text)), text);
}

void GrowingString::appendItem(const SqlValue& value) {
  const SqlValue plain = decode(call_.context, value);
  ascii_ = ascii_ && (!plain.type().isString() || plain.facts.ascii);
  writeItem(call_.context, extend(itemSize(plain)), plain);
}

SqlValue GrowingString::value(const Type& type, Int128 mostBytes) const {
  return SqlValue::string(start_.get(), size_.get(), mostBytes, ascii_ && type != TypeId::Blob)
      .as(type);
}

SqlValue orderKey(const FunctionCall& call, const SqlValue& value) {
  const SqlValue plain = decode(call.context, value);
  KeyWriter writer(
      call, plain.type().isString() ? byteCount(plain) * 2 + 8 : Bounded(call.emitter(), 16));
  writer.write(plain);
  return writer.key();
}

}  // namespace kiln
