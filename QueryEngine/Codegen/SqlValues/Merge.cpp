#include "QueryEngine/Codegen/SqlValues/Merge.h"

#include "QueryEngine/Codegen/SqlValues/Bounded.h"
#include "Shared/Log.h"

namespace kiln {
namespace {

SqlValue nullWithFacts(Emitter& emit, const Facts& facts) {
  return {.facts = facts,
          .bits = emit.constant(facts.irType(), 0),
          .length = facts.isPlainString() ? emit.constant(kI32, 0) : Value(),
          .isNull = emit.boolean(true)};
}

Facts decodedFacts(const Facts& facts) {
  if (!facts.isCoded()) return facts;
  const ColumnStatistics& entries = facts.dictionary->statistics();
  return {.type = facts.type,
          .nullable = facts.nullable,
          .range = {0, entries.maxBytes},
          .ascii = entries.ascii};
}

/// Unites facts, to which a value that is always NULL adds no range and takes no dictionary away.
class FactsUnion {
 public:
  void add(const SqlValue& value) {
    const bool isNull = value.isNull.isAlways(true);
    if (!isNull) {
      facts_ = anyValue_ ? unite(facts_, value.facts) : value.facts;
    } else if (!anyValue_) {
      facts_ = value.facts;
    }
    anyValue_ = anyValue_ || !isNull;
    anyNull_ = anyNull_ || isNull;
    facts_.nullable = facts_.nullable || anyNull_;
  }

  const Facts& facts() const { return facts_; }

 private:
  Facts facts_;
  bool anyValue_ = false;
  bool anyNull_ = false;
};

}  // namespace

SqlValue decode(ValueContext& context, const SqlValue& value) {
  if (!value.facts.isCoded()) return value;
  const Value code = select(!value.isNull, value.bits, 0);
  SqlValue entry = context.load(value.facts.dictionary, code);
  entry.facts = decodedFacts(value.facts);
  entry.isNull = value.isNull;
  return entry;
}

Facts unite(const Facts& a, const Facts& b) {
  if (a.dictionary != b.dictionary) return unite(decodedFacts(a), decodedFacts(b));
  return {.type = a.type,
          .nullable = a.nullable || b.nullable,
          .range = a.range.unite(b.range),
          .dictionary = a.dictionary,
          .ascii = a.ascii && b.ascii,
          .magnitude = a.magnitude + b.magnitude};
}

SqlValue conform(ValueContext& context, const SqlValue& value, const Facts& facts) {
  if (value.isNull.isAlways(true)) return nullWithFacts(context.emitter(), facts);
  KILN_CHECK(!facts.isCoded() || facts.dictionary == value.facts.dictionary);
  SqlValue result = facts.isCoded() ? value : decode(context, value);
  result.facts = facts;
  result.bits = result.bits.to(facts.irType());
  result.constant.reset();
  return result;
}

void MergedValue::assign(const SqlValue& value) {
  branches_.push_back({value, context_.emitter().anchor()});
}

SqlValue MergedValue::result() {
  KILN_CHECK(!branches_.empty());
  FactsUnion all;
  for (const Branch& branch : branches_) all.add(branch.value);
  Emitter& emit = context_.emitter();
  const ValueSlot slot(emit, all.facts());
  for (const Branch& branch : branches_) {
    emit.at(branch.end, [&] { slot.set(conform(context_, branch.value, all.facts())); });
  }
  return slot.get();
}

SqlValue choose(ValueContext& context, const Bool& condition, const SqlValue& ifTrue,
                const SqlValue& ifFalse) {
  if (condition.isAlways(true)) return ifTrue;
  if (condition.isAlways(false)) return ifFalse;
  FactsUnion both;
  both.add(ifTrue);
  both.add(ifFalse);
  const SqlValue a = conform(context, ifTrue, both.facts());
  const SqlValue b = conform(context, ifFalse, both.facts());
  return {.facts = both.facts(),
          .bits = select(condition, a.bits, b.bits),
          .length = both.facts().isPlainString() ? select(condition, a.length, b.length) : Value(),
          .isNull = Bool(select(condition, a.isNull, b.isNull))};
}

SqlValue nullOnError(ValueContext& context, const Type& type, FunctionRef<SqlValue()> attempt) {
  Emitter& emit = context.emitter();
  MergedValue merged(context);
  emit.block([&](Label end) {
    emit.block([&](Label failed) {
      context.catchErrors(failed, [&] { merged.assign(attempt()); });
      emit.jump(end);
    });
    merged.assign(SqlValue::null(emit, type));
  });
  return merged.result();
}

SqlValue computeIf(const Bool& condition, FunctionRef<SqlValue()> body) {
  if (condition.isAlways(true)) return body();
  Emitter& emit = condition.emitter();
  const Anchor before = emit.anchor();
  std::optional<ValueSlot> slot;
  Facts facts;
  // Not `ifThen`, which would skip a body that never runs and so never learn its facts.
  emit.block([&](Label end) {
    emit.jumpIf(!condition, end);
    const SqlValue value = body();
    facts = value.facts;
    slot.emplace(emit, facts).set(value);
  });
  KILN_CHECK(slot.has_value());
  const ValueSlot& filled = *slot;
  emit.at(before, [&] { filled.set(nullWithFacts(emit, facts)); });
  return filled.get();
}

}  // namespace kiln
