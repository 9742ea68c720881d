#pragma once

#include "QueryEngine/Codegen/PipelineBuilder.h"

namespace kiln {

class UserState;

/// One integer of a group's state, and how each row's contribution is folded into it.
///
/// Zero is the neutral value of every kind. So tables are simply cleared, a row that does not count
/// contributes zero, and partial states merge as if they were rows.
struct Accumulator {
  enum class Kind : uint8_t {
    Sum,         ///< Of signed integers, in a type that cannot overflow.
    FloatSum,    ///< Of packed `DoubleSum`s.
    BoundedSum,  ///< The quick state of RoundedSum.h.
    WideSum,     ///< Its exact state.
    SlicedSum,   ///< Of `ScaledSum::slicesOf`.
    Max,         ///< Of unsigned integers.
    Or,
    Xor,
    LeastString,     ///< Of packed strings.
    GreatestString,  ///< Of packed strings.
    User,            ///< See UserState.h.
  };

  Kind kind;
  IrType type;
  Range range;             ///< Of one contribution to a Sum.
  bool neverZero = false;  ///< Once a row has contributed.
  bool onlyMarks = false;  ///< Its value is never read, but to tell a group from an empty slot.
  std::shared_ptr<const UserState> user;
  uint64_t maxRows = UINT64_MAX;  ///< Of a Sum.
  bool ofDoubles = false;         ///< Each contribution to it has at most 53 significant bits.

  /// A sum of at most `maxRows` contributions.
  static Accumulator sum(const Range& range, uint64_t maxRows);

  /// The type that is enough for at most `rows` contributions.
  IrType typeFor(uint64_t rows) const;
  /// A contribution or partial state, in `target`.
  Value convert(const Value& value, IrType target) const;

  /// Both have one type, but for a contribution to a User as `b`.
  Value combine(PipelineBuilder& kernel, const Value& a, const Value& b) const;

  /// Whether `updateShared` lacks atomic operations for it, so that a lock must guard it.
  bool needsLock() const;
  /// Whether its state tells a group from an empty slot.
  bool marksGroups() const { return neverZero && (kind != Kind::Sum || type.bits <= 64); }
  bool holdsDoubles() const {
    return kind == Kind::FloatSum || kind == Kind::BoundedSum || kind == Kind::SlicedSum;
  }
  /// Whether a state is only ever in a table, and its `Value` is its address there.
  bool staysInTable() const { return kind == Kind::WideSum; }
  /// Of one that needs a lock: a test without it, which spares most rows from taking it.
  Bool mayChange(PipelineBuilder& kernel, const Value& address, const Value& value) const;
  /// Folds `value`, of `type`, into memory that other workers update at the same time.
  /// @return  True only if an earlier update is known to have reached it.
  Bool updateShared(PipelineBuilder& kernel, const Value& address, const Value& value) const;
};

std::vector<IrType> typesFor(const std::vector<Accumulator>& accumulators, uint64_t rows);

/// Adds to an integer that other workers update too, whose equal words have these addresses, from
/// the lowest up. A carry is added later than its word, but additions commute.
void addByWords(PipelineBuilder& kernel, const std::vector<Value>& addresses, const Value& value);

/// Every value that a sum of up to `rows` values of `range` can take, if 128 bits hold them.
std::optional<Range> rangeOfSum(const Range& range, uint64_t rows);

/// A plain string that is not NULL as a kI128 that is not 0, and back.
Value packString(PipelineBuilder& kernel, const SqlValue& text);
SqlValue unpackString(const Value& packed, Int128 maxBytes, bool ascii);

}  // namespace kiln
