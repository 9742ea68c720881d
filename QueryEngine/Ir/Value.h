#pragma once

#include <cstdint>

#include "Shared/Int128.h"

namespace llvm {
class Value;
}

namespace kiln {

class Emitter;

/// A machine type. Widths are chosen while generating, from proved ranges, so they are data.
struct IrType {
  enum class Kind : uint8_t { Void, Int, Float, Pointer };
  Kind kind = Kind::Void;
  int bits = 0;
  int lanes = 1;  ///< More than 1 for a vector.

  static constexpr IrType integer(int bits) { return {Kind::Int, bits}; }
  constexpr IrType vector(int count) const { return {kind, bits, count}; }
  constexpr int bytes() const { return bits / 8; }
  bool operator==(const IrType&) const = default;
};

inline constexpr IrType kVoid{};
inline constexpr IrType kI1 = IrType::integer(1);
inline constexpr IrType kI8 = IrType::integer(8);
inline constexpr IrType kI16 = IrType::integer(16);
inline constexpr IrType kI32 = IrType::integer(32);
inline constexpr IrType kI64 = IrType::integer(64);
inline constexpr IrType kI128 = IrType::integer(128);
inline constexpr IrType kF32{IrType::Kind::Float, 32};
inline constexpr IrType kF64{IrType::Kind::Float, 64};
inline constexpr IrType kPtr{IrType::Kind::Pointer, 64};

/// A value in generated code. Using an operator emits it at the emitter's current position.
///
/// Both operands have one type, but a C++ integer takes the other operand's, and a scalar spreads
/// over a vector. Integers wrap, and count as signed unless a name says otherwise. Floats follow
/// IEEE 754 and are never fused or reordered. A pointer plus an integer moves by bytes.
class Value {
 public:
  Value() = default;
  Value(Emitter& emitter, llvm::Value* raw) : emitter_(&emitter), raw_(raw) {}

  /// False for a default-constructed value.
  bool exists() const { return raw_ != nullptr; }
  Emitter& emitter() const { return *emitter_; }
  llvm::Value* raw() const { return raw_; }
  IrType type() const;

  /// Converts between integers and floats of any width; a float must fit the integer, and is cut
  /// toward zero. Each also turns a pointer into its address, or back. Vectors keep their lanes.
  Value to(IrType target) const;
  Value toUnsigned(IrType target) const;
  /// The same bits as another type.
  Value bitcast(IrType target) const;

 private:
  Emitter* emitter_ = nullptr;
  llvm::Value* raw_ = nullptr;
};

/// A condition in generated code. It does not convert to `bool`: use `Emitter::ifThen`. The
/// operators do not short-circuit, and fold when an operand is constant.
class Bool : public Value {
 public:
  Bool() = default;
  explicit Bool(const Value& bit) : Value(bit) {}

  /// Whether it is known now, while generating.
  bool isAlways(bool constant) const;
};

Bool operator&(const Bool& a, const Bool& b);
Bool operator|(const Bool& a, const Bool& b);
Bool operator^(const Bool& a, const Bool& b);
Bool operator!(const Bool& a);

/// The right operand of an operator.
struct Operand {
  Operand(const Value& generated) : value(generated) {}
  Operand(Int128 integer) : constant(integer) {}
  Value value;
  Int128 constant = 0;
};

Value operator+(const Value& a, const Operand& b);
Value operator-(const Value& a, const Operand& b);
Value operator*(const Value& a, const Operand& b);
/// For integers, both cut toward zero, and are undefined for a divisor of 0 and for MIN / -1.
Value operator/(const Value& a, const Operand& b);
Value operator%(const Value& a, const Operand& b);
Value operator&(const Value& a, const Operand& b);
Value operator|(const Value& a, const Operand& b);
Value operator^(const Value& a, const Operand& b);
Value operator<<(const Value& a, const Operand& b);
/// Keeps the sign.
Value operator>>(const Value& a, const Operand& b);
Value operator-(const Value& a);
Value operator~(const Value& a);

/// With a NaN operand only != holds.
Bool operator==(const Value& a, const Operand& b);
Bool operator!=(const Value& a, const Operand& b);
Bool operator<(const Value& a, const Operand& b);
Bool operator<=(const Value& a, const Operand& b);
Bool operator>(const Value& a, const Operand& b);
Bool operator>=(const Value& a, const Operand& b);

Bool lessUnsigned(const Value& a, const Operand& b);
Bool lessEqualUnsigned(const Value& a, const Operand& b);
Value shiftRightUnsigned(const Value& a, const Operand& b);
Value divideUnsigned(const Value& a, const Operand& b);
Value remainderUnsigned(const Value& a, const Operand& b);
Value minimum(const Value& a, const Operand& b);
Value maximum(const Value& a, const Operand& b);
Value minimumUnsigned(const Value& a, const Operand& b);
Value maximumUnsigned(const Value& a, const Operand& b);
Value countOnes(const Value& a);
/// Both are undefined for 0.
Value countTrailingZeros(const Value& a);
Value countLeadingZeros(const Value& a);

/// Evaluates both and picks one.
Value select(const Bool& condition, const Value& ifTrue, const Operand& ifFalse);

enum class IntOp : uint8_t { Add, Subtract, Multiply };
struct Checked {
  Value result;
  Bool overflowed;
};
/// Signed arithmetic that reports wrapping.
Checked withOverflow(IntOp op, const Value& a, const Operand& b);

}  // namespace kiln
