#pragma once

#include "QueryEngine/Codegen/SqlValues/Evaluate.h"

namespace kiln {

/// Variables that carry a value out of branches, or round a loop.
class ValueSlot {
 public:
  ValueSlot(Emitter& emit, Facts facts)
      : emit_(emit), facts_(std::move(facts)), bits_(emit.variable(facts_.irType())) {
    if (facts_.isPlainString()) length_ = emit.variable(kI32);
    if (facts_.nullable) isNull_ = emit.variable(kI1);
  }

  void set(const SqlValue& value) const {
    bits_.set(value.bits);
    if (facts_.isPlainString()) length_.set(value.length);
    if (facts_.nullable) isNull_.set(value.isNull);
  }

  SqlValue get() const {
    return {.facts = facts_,
            .bits = bits_.get(),
            .length = facts_.isPlainString() ? length_.get() : Value(),
            .isNull = facts_.nullable ? isNull_.test() : emit_.boolean(false)};
  }

 private:
  Emitter& emit_;
  Facts facts_;
  Variable bits_;
  Variable length_;
  Variable isNull_;
};

/// One of two values of the same type, without a branch.
SqlValue choose(ValueContext& context, const Bool& condition, const SqlValue& ifTrue,
                const SqlValue& ifFalse);

/// The value of `attempt`, or NULL where that raises.
SqlValue nullOnError(ValueContext& context, const Type& type, FunctionRef<SqlValue()> attempt);

/// Runs `body` only where `condition` holds. Elsewhere the result is arbitrary, whatever its facts
/// say, except that a code is one of its dictionary's.
SqlValue computeIf(const Bool& condition, FunctionRef<SqlValue()> body);

}  // namespace kiln
