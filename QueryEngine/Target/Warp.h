#pragma once

#include <span>

#include "QueryEngine/Ir/Emitter.h"

namespace kiln {

/// The collective operations of a GPU's 32 lanes. All lanes must reach those without a mask.
class Warp {
 public:
  static constexpr int kLanes = 32;

  explicit Warp(Emitter& emit) : emit_(emit) {}

  /// A kI32 special register, such as "tid.x".
  Value special(std::string_view name) const;
  Value lane() const { return special("laneid"); }
  /// The lanes that are here together.
  Value activeLanes() const;

  Bool any(const Bool& condition) const;
  /// Which of `lanes`, all of which are here, meet the condition.
  Value where(const Bool& condition, const Operand& lanes = -1) const;
  /// Also orders the lanes' accesses to memory.
  void synchronize() const;

  /// `value`, of any type, as lane `source` has it.
  Value from(const Value& source, const Value& value, const Operand& lanes = -1) const;
  /// The sum of a kI32 over this lane and those below it.
  Value runningSum(const Value& value) const;

  /// Shares out the kI64 `words` of the lanes that are here, so that neighbouring lanes get those
  /// of one. `take` gets a word, its position, and the `tag` of the lane that it is from.
  void transpose(
      const Value& tag, std::span<const Value> words,
      FunctionRef<void(const Value& word, const Value& position, const Value& tag)> take) const;

  /// Where many of the lanes that are here have their neighbour's `key`, folds the `values` of all
  /// with one key into the lowest's. Gives whether this lane's still count.
  Bool mergeEqual(std::span<const Value> key, std::vector<Value>& values,
                  FunctionRef<Value(size_t position, const Value&, const Value&)> combine) const;

 private:
  Value shuffle(std::string_view mode, const Value& value, const Operand& lane, int bound,
                const Operand& lanes) const;

  Emitter& emit_;
};

}  // namespace kiln
