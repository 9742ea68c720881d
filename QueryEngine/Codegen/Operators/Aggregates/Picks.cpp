#include <algorithm>

#include "QueryEngine/Codegen/Operators/Aggregates/AggregateInput.h"
#include "QueryEngine/Codegen/Operators/Aggregates/GroupOrder.h"
#include "QueryEngine/Codegen/SqlValues/Merge.h"

// Aggregates that give the value of the row that comes first in some order. A row's keys, position
// and value make one long number, of which a group keeps the greatest.

namespace kiln {
namespace {

/// Keys that need more bits are sorted.
constexpr int kMaxPickBits = 512;

/// Unsigned fields, from the most significant down.
class BitFields {
 public:
  /// Where a field lies, in bits from the top.
  struct Place {
    int offset = 0;
    int bits = 0;

    Value in(const Value& number, IrType type) const {
      if (bits == 0) return number.emitter().constant(type, 0);
      return shiftRightUnsigned(number << offset, number.type().bits - bits).toUnsigned(type);
    }
  };

  /// Takes the low `bits` of `field`.
  Place add(const Value& field, int bits) {
    if (bits > 0) fields_.emplace_back(field.toUnsigned(IrType::integer(bits)), used_ + bits);
    return {std::exchange(used_, used_ + bits), bits};
  }

  IrType type() const { return used_ < 32 ? kI32 : IrType::integer((used_ + 64) / 64 * 64); }

  /// Its lowest bit is set, so that it is never 0.
  Value number(Emitter& emit) const {
    Value result = emit.constant(type(), 1);
    for (const auto& [field, end] : fields_) {
      result = result | (field.toUnsigned(type()) << (type().bits - end));
    }
    return result;
  }

 private:
  std::vector<std::pair<Value, int>> fields_;
  int used_ = 0;
};

/// Adds a key so that what sorts earlier is greater. Gives the place of all but its NULL bit.
BitFields::Place addKey(PipelineBuilder& kernel, BitFields& fields, const SortKey& key) {
  const SqlValue number = orderedInteger(key.value);
  const Range& range = number.facts.range;
  const IrType type = number.bits.type();
  if (number.facts.nullable) fields.add(key.nullsFirst ? number.isNull : !number.isNull, 1);
  const Value merit = key.descending ? offsetFrom(kernel, number.bits, range.min, type)
                                     : kernel.argument(type, range.max) - number.bits;
  return fields.add(select(!number.isNull, merit, 0), bitWidth(range.span()));
}

/// Reads a value back from the number that holds it.
using FieldReader = std::function<SqlValue(PipelineBuilder&, const Value& number)>;

int bitsToCopy(const Facts& facts) {
  constexpr int kStringBits = 96;
  if (facts.isPlainString()) return kStringBits;
  return facts.type.isFloating() ? facts.irType().bits : bitWidth(facts.range.span());
}

FieldReader addCopy(PipelineBuilder& kernel, BitFields& fields, const SqlValue& value) {
  const Facts facts = value.facts;
  const IrType type = facts.isPlainString() ? kI128 : IrType::integer(facts.irType().bits);
  const auto null = fields.add(value.isNull, facts.nullable ? 1 : 0);
  const Value bits = facts.isPlainString() ? packString(kernel, value)
                     : facts.type.isFloating()
                         ? value.bits.bitcast(type)
                         : offsetFrom(kernel, value.bits, facts.range.min, type);
  const auto place = fields.add(select(!value.isNull, bits, 0), bitsToCopy(facts));
  return [facts, type, null, place](PipelineBuilder& reader, const Value& number) {
    const Value field = place.in(number, type);
    SqlValue result{.isNull = reader.emitter().boolean(false)};
    if (facts.isPlainString()) {
      result = unpackString(field, facts.range.max, facts.ascii);
    } else {
      result.bits = facts.type.isFloating() ? field.bitcast(facts.irType())
                                            : field + reader.argument(type, facts.range.min);
    }
    result.facts = facts;
    if (facts.nullable) result.isNull = null.in(number, kI32) != 0;
    return result;
  };
}

/// Adds the position, and the value unless a row number finds it again in fewer bits.
FieldReader addRow(const AggregateInput& input, BitFields& fields, bool lastOfTies) {
  PipelineBuilder& kernel = input.kernel();
  const SqlValue position = input.position();
  const auto place = addKey(kernel, fields, {position, lastOfTies});
  const LazyValue& value = *input.unread();
  if (!value.origin()) return addCopy(kernel, fields, input.value());

  FieldReader index;
  if (value.index() == input.grouped().row.flow.position) {
    index = [place, lastOfTies, range = position.facts.range](PipelineBuilder& reader,
                                                              const Value& number) {
      const Value merit = place.in(number, kI64);
      return SqlValue::integer(
          TypeId::Int64, lastOfTies ? merit : reader.argument(kI64, range.max) - merit, range);
    };
  } else if (bitsToCopy(value.index()->facts()) < bitsToCopy(value.facts())) {
    index = addCopy(kernel, fields, value.index()->read(kernel));
  } else {
    return addCopy(kernel, fields, input.value());
  }
  return [index, column = value.column(), keepsNull = input.value().facts.nullable](
             PipelineBuilder& reader, const Value& number) {
    const SqlValue loaded =
        LazyValue::load(column, LazyValue::of(index(reader, number)))->read(reader);
    return keepsNull ? loaded : loaded.assumeNotNull();
  };
}

Finalizer pickBySorting(AggregateInput& input, const AggregateCall& call, std::vector<SortKey> keys,
                        bool lastOfTies) {
  const auto sorted = std::make_shared<GroupOrder>();
  input.addLater(call, [sorted] { sorted->sort(); });
  keys.push_back({input.position(), lastOfTies});
  input.ifCounts([&](const Flow& flow) {
    sorted->collect(input.kernel(), flow, input.grouped().key, input.unread(), keys,
                    input.grouped().estimatedRows, input.grouped().estimatedGroups);
  });
  return input.nullIfEmpty([sorted](PipelineBuilder& kernel, const States& states) {
    return sorted->valueAt(kernel, sorted->startOf(kernel, states.key));
  });
}

/// The value of the first row by `keys`.
Finalizer pick(AggregateInput& input, const AggregateCall& call, const std::vector<SortKey>& keys,
               bool lastOfTies = false) {
  if (std::ranges::any_of(keys,
                          [](const SortKey& key) { return key.value.facts.isPlainString(); })) {
    return pickBySorting(input, call, keys, lastOfTies);
  }
  PipelineBuilder& kernel = input.kernel();
  BitFields fields;
  for (const SortKey& key : keys) addKey(kernel, fields, key);
  const FieldReader value = addRow(input, fields, lastOfTies);
  const IrType type = fields.type();
  if (type.bits > kMaxPickBits) return pickBySorting(input, call, keys, lastOfTies);

  const size_t state = input.accumulate(
      call.name, {.kind = Accumulator::Kind::Max, .type = type, .neverZero = type.bits <= 64},
      [&] { return fields.number(kernel.emitter()); });
  if (!input.grouped().key.empty() && input.counts().isAlways(true)) {
    return [state, value](PipelineBuilder& reader, const States& states) {
      return value(reader, states[state]);
    };
  }
  return [state, value](PipelineBuilder& reader, const States& states) {
    const Bool isEmpty = states[state] == 0;
    return computeIf(!isEmpty, [&] { return value(reader, states[state]); }).nullIf(isEmpty);
  };
}

std::vector<SortKey> reversed(std::vector<SortKey> keys) {
  for (SortKey& key : keys) key = {key.value, !key.descending, !key.nullsFirst};
  return keys;
}

Finalizer firstRow(AggregateInput& input, const AggregateCall& call) {
  return pick(input, call, input.order());
}

/// DuckDB turns an ordered `last` into an `arg_max`, which takes the first of ties.
Finalizer lastRow(AggregateInput& input, const AggregateCall& call) {
  return pick(input, call, reversed(input.order()), call.name == "last");
}

/// By the last operand, and then by the ORDER BY.
Finalizer extremeRow(AggregateInput& input, const AggregateCall& call) {
  const bool greatest = call.name.find("min") == std::string_view::npos;
  std::vector<SortKey> keys = input.order();
  keys.insert(keys.begin(), {input.value(call.args.size() - 1), greatest});
  return pick(input, call, keys);
}

}  // namespace

AggregateEmitters pickingAggregates() { return KILN_EMITTERS(extremeRow, firstRow, lastRow); }

}  // namespace kiln
