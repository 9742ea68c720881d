#include "QueryEngine/Ir/Value.h"

#include <llvm/IR/IRBuilder.h>

#include "QueryEngine/Ir/Emitter.h"
#include "Shared/Log.h"

namespace kiln {
namespace {

using Op = llvm::Instruction;
using Predicate = llvm::CmpInst;

bool isFloat(const Value& value) { return value.type().kind == IrType::Kind::Float; }

/// Both operands in one type.
std::pair<Value, Value> align(const Value& a, const Operand& b) {
  const bool spreadA = b.value.exists() && b.value.type().lanes > 1;
  const IrType type = spreadA ? b.value.type() : a.type();
  return {a.emitter().materialize(a, type), a.emitter().materialize(b, type)};
}

Value binary(Op::BinaryOps op, const Value& a, const Operand& b) {
  const auto [left, right] = align(a, b);
  return {a.emitter(), a.emitter().builder().CreateBinOp(op, left.raw(), right.raw())};
}

Bool compare(Predicate::Predicate predicate, const Value& a, const Operand& b) {
  const auto [left, right] = align(a, b);
  return Bool({a.emitter(), a.emitter().builder().CreateCmp(predicate, left.raw(), right.raw())});
}

Value intrinsic(llvm::Intrinsic::ID id, const Value& a, const Operand& b) {
  const auto [left, right] = align(a, b);
  return {a.emitter(), a.emitter().builder().CreateBinaryIntrinsic(id, left.raw(), right.raw())};
}

Value convert(const Value& value, IrType target, bool isSigned) {
  Emitter& emit = value.emitter();
  llvm::Type* type = emit.llvmType(target.vector(value.type().lanes));
  if (type == value.raw()->getType()) return value;
  const auto op = llvm::CastInst::getCastOpcode(value.raw(), isSigned, type, isSigned);
  return {emit, emit.builder().CreateCast(op, value.raw(), type)};
}

}  // namespace

IrType Value::type() const {
  const llvm::Type* scalar = raw_->getType()->getScalarType();
  const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(raw_->getType());
  const int lanes = vector != nullptr ? static_cast<int>(vector->getNumElements()) : 1;
  if (scalar->isVoidTy()) return kVoid;
  if (scalar->isPointerTy()) return kPtr.vector(lanes);
  return {scalar->isIntegerTy() ? IrType::Kind::Int : IrType::Kind::Float,
          static_cast<int>(scalar->getScalarSizeInBits()), lanes};
}

Value Value::to(IrType target) const { return convert(*this, target, true); }
Value Value::toUnsigned(IrType target) const { return convert(*this, target, false); }

Value Value::bitcast(IrType target) const {
  return {emitter(), emitter().builder().CreateBitCast(raw_, emitter().llvmType(target))};
}

bool Bool::isAlways(bool constant) const {
  const auto* known = llvm::dyn_cast<llvm::ConstantInt>(raw());
  return known != nullptr && known->isOne() == constant;
}

Bool operator&(const Bool& a, const Bool& b) {
  if (a.isAlways(false) || b.isAlways(true)) return a;
  if (a.isAlways(true) || b.isAlways(false)) return b;
  // A select, unlike an AND, does not let an arbitrary `b` spoil a false `a`.
  const auto [left, right] = align(a, b);
  return Bool({a.emitter(), a.emitter().builder().CreateLogicalAnd(left.raw(), right.raw())});
}

Bool operator|(const Bool& a, const Bool& b) {
  if (a.isAlways(true) || b.isAlways(false)) return a;
  if (a.isAlways(false) || b.isAlways(true)) return b;
  const auto [left, right] = align(a, b);
  return Bool({a.emitter(), a.emitter().builder().CreateLogicalOr(left.raw(), right.raw())});
}

Bool operator^(const Bool& a, const Bool& b) { return Bool(binary(Op::Xor, a, b)); }
Bool operator!(const Bool& a) { return Bool(~a); }

Value operator+(const Value& a, const Operand& b) {
  if (a.type() != kPtr) return binary(isFloat(a) ? Op::FAdd : Op::Add, a, b);
  Emitter& emit = a.emitter();
  const Value bytes = b.value.exists() ? b.value.to(kI64) : emit.constant(kI64, b.constant);
  return {emit, emit.builder().CreatePtrAdd(a.raw(), bytes.raw())};
}

Value operator-(const Value& a, const Operand& b) {
  if (a.type() == kPtr) return b.value.exists() ? a + -b.value.to(kI64) : a + -b.constant;
  return binary(isFloat(a) ? Op::FSub : Op::Sub, a, b);
}

Value operator*(const Value& a, const Operand& b) {
  return binary(isFloat(a) ? Op::FMul : Op::Mul, a, b);
}
Value operator/(const Value& a, const Operand& b) {
  return binary(isFloat(a) ? Op::FDiv : Op::SDiv, a, b);
}
Value operator%(const Value& a, const Operand& b) {
  return binary(isFloat(a) ? Op::FRem : Op::SRem, a, b);
}
Value operator&(const Value& a, const Operand& b) { return binary(Op::And, a, b); }
Value operator|(const Value& a, const Operand& b) { return binary(Op::Or, a, b); }
Value operator^(const Value& a, const Operand& b) { return binary(Op::Xor, a, b); }
Value operator<<(const Value& a, const Operand& b) { return binary(Op::Shl, a, b); }
Value operator>>(const Value& a, const Operand& b) { return binary(Op::AShr, a, b); }

Value operator-(const Value& a) {
  llvm::IRBuilderBase& builder = a.emitter().builder();
  return {a.emitter(), isFloat(a) ? builder.CreateFNeg(a.raw()) : builder.CreateNeg(a.raw())};
}

Value operator~(const Value& a) { return {a.emitter(), a.emitter().builder().CreateNot(a.raw())}; }

Bool operator==(const Value& a, const Operand& b) {
  return compare(isFloat(a) ? Predicate::FCMP_OEQ : Predicate::ICMP_EQ, a, b);
}
Bool operator!=(const Value& a, const Operand& b) {
  return compare(isFloat(a) ? Predicate::FCMP_UNE : Predicate::ICMP_NE, a, b);
}
Bool operator<(const Value& a, const Operand& b) {
  return compare(isFloat(a) ? Predicate::FCMP_OLT : Predicate::ICMP_SLT, a, b);
}
Bool operator<=(const Value& a, const Operand& b) {
  return compare(isFloat(a) ? Predicate::FCMP_OLE : Predicate::ICMP_SLE, a, b);
}
Bool operator>(const Value& a, const Operand& b) {
  return compare(isFloat(a) ? Predicate::FCMP_OGT : Predicate::ICMP_SGT, a, b);
}
Bool operator>=(const Value& a, const Operand& b) {
  return compare(isFloat(a) ? Predicate::FCMP_OGE : Predicate::ICMP_SGE, a, b);
}

Bool lessUnsigned(const Value& a, const Operand& b) { return compare(Predicate::ICMP_ULT, a, b); }
Bool lessEqualUnsigned(const Value& a, const Operand& b) {
  return compare(Predicate::ICMP_ULE, a, b);
}
Value shiftRightUnsigned(const Value& a, const Operand& b) { return binary(Op::LShr, a, b); }
Value divideUnsigned(const Value& a, const Operand& b) { return binary(Op::UDiv, a, b); }
Value remainderUnsigned(const Value& a, const Operand& b) { return binary(Op::URem, a, b); }

Value minimum(const Value& a, const Operand& b) {
  return intrinsic(isFloat(a) ? llvm::Intrinsic::minnum : llvm::Intrinsic::smin, a, b);
}
Value maximum(const Value& a, const Operand& b) {
  return intrinsic(isFloat(a) ? llvm::Intrinsic::maxnum : llvm::Intrinsic::smax, a, b);
}
Value minimumUnsigned(const Value& a, const Operand& b) {
  return intrinsic(llvm::Intrinsic::umin, a, b);
}

Value maximumUnsigned(const Value& a, const Operand& b) {
  return intrinsic(llvm::Intrinsic::umax, a, b);
}

Value countOnes(const Value& a) { return a.emitter().callIntrinsic("llvm.ctpop", a.type(), {a}); }

Value countTrailingZeros(const Value& a) {
  return a.emitter().callIntrinsic("llvm.cttz", a.type(), {a, a.emitter().boolean(true)});
}

Value countLeadingZeros(const Value& a) {
  return a.emitter().callIntrinsic("llvm.ctlz", a.type(), {a, a.emitter().boolean(true)});
}

Value select(const Bool& condition, const Value& ifTrue, const Operand& ifFalse) {
  const auto [first, second] = align(ifTrue, ifFalse);
  if (condition.isAlways(true)) return first;
  if (condition.isAlways(false)) return second;
  Emitter& emit = ifTrue.emitter();
  return {emit, emit.builder().CreateSelect(condition.raw(), first.raw(), second.raw())};
}

Checked withOverflow(IntOp op, const Value& a, const Operand& b) {
  KILN_CHECK(a.type().kind == IrType::Kind::Int);
  llvm::Intrinsic::ID id = llvm::Intrinsic::smul_with_overflow;
  if (op == IntOp::Add) id = llvm::Intrinsic::sadd_with_overflow;
  if (op == IntOp::Subtract) id = llvm::Intrinsic::ssub_with_overflow;
  Emitter& emit = a.emitter();
  llvm::Value* pair = intrinsic(id, a, b).raw();
  return {Value(emit, emit.builder().CreateExtractValue(pair, 0)),
          Bool({emit, emit.builder().CreateExtractValue(pair, 1)})};
}

}  // namespace kiln
