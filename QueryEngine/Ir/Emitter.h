#pragma once

#include <initializer_list>
#include <memory>
#include <string_view>
#include <vector>

#include "QueryEngine/Ir/IrModule.h"
#include "QueryEngine/Ir/Value.h"
#include "Shared/FunctionRef.h"

namespace llvm {
class BasicBlock;
class IRBuilderBase;
class Type;
}  // namespace llvm

namespace kiln {

/// A mutable local of the generated function. It ends up in a register.
class Variable {
 public:
  Variable() = default;
  Variable(Value address, IrType type) : address_(address), type_(type) {}
  Value get() const;
  /// For a variable of type kI1.
  Bool test() const { return Bool(get()); }
  void set(const Operand& value) const;

 private:
  Value address_;
  IrType type_;
};

/// A place to jump to.
struct Label {
  llvm::BasicBlock* block = nullptr;
};

/// A place passed earlier, where more straight-line code can be added.
struct Anchor {
  llvm::BasicBlock* block = nullptr;
};

enum class Unroll : uint8_t { Default, Never, Fully };

/// Writes one function: typed values and structured control flow over LLVM's builder. A C++ `if`
/// decides while generating, and `ifThen` when the code runs. A value made inside a body may not be
/// used after it: pass it out through a `Variable`.
class Emitter {
 public:
  using Body = FunctionRef<void()>;

  /// Starts the internal function `void name(ptr, ptr)` in `ir`, which must outlive the emitter.
  Emitter(IrModule& ir, std::string_view name);
  Emitter(const Emitter&) = delete;
  Emitter& operator=(const Emitter&) = delete;
  ~Emitter();

  Value functionArgument(unsigned position);
  /// Ends the function.
  void finish();

  /// An integer, or that number as a float, or the null pointer.
  Value constant(IrType type, Int128 value);
  Value floating(IrType type, double value);
  Bool boolean(bool value);
  /// `operand` as a value of `type`.
  Value materialize(const Operand& operand, IrType type);

  /// A variable, set here to `initial`.
  Variable variable(const Value& initial);
  /// A variable that is not set yet.
  Variable variable(IrType type);
  /// Uninitialised memory that is private to a thread, aligned to 64 bytes.
  Value stackBytes(size_t bytes);

  /// Addresses are aligned to the size of what is accessed, up to 16 bytes.
  Value load(IrType type, const Value& address);
  /// For memory that nothing writes while the kernel runs.
  Value loadInvariant(IrType type, const Value& address);
  void store(const Value& address, const Value& value);
  /// The address of element `index` (unsigned, of any width) in an array of `type`.
  Value element(const Value& array, IrType type, const Value& index);
  Value extractLane(const Value& vector, const Operand& lane);

  void ifThen(const Bool& condition, Body then);
  void ifThenElse(const Bool& condition, Body then, Body otherwise);
  /// `ifThen` for a condition that almost never holds.
  void ifRarely(const Bool& condition, Body then);
  void whileLoop(FunctionRef<Bool()> condition, Body body);
  /// Repeats `body` until it jumps to the label that it is given.
  void loop(FunctionRef<void(Label exit)> body);
  /// Counts from `begin` while below `end`, as unsigned.
  void forRange(const Value& begin, const Operand& end, const Operand& step,
                FunctionRef<void(const Value&)> body, Unroll unroll = Unroll::Default);
  /// Runs `body`, which may leave early by jumping to the label that it is given.
  void block(FunctionRef<void(Label end)> body);
  /// Code emitted after a jump or a return is unreachable.
  void jump(Label target);
  void jumpIf(const Bool& condition, Label target);
  void returnNow();

  /// Marks the current position, and later emits `body` there. It may not branch.
  Anchor anchor();
  void at(Anchor anchor, Body body);
  /// The start of the function.
  Anchor entry() const;

  /// Calls a function of QueryEngine/Intrinsics by its C name. Parameters and results are integers
  /// of 32 or 64 bits, floats or pointers, which both targets pass alike.
  Value callRuntime(std::string_view name, IrType result, const std::vector<Value>& args);
  /// Calls an LLVM intrinsic by its name without type suffixes, such as "llvm.floor".
  Value callIntrinsic(std::string_view name, IrType result, const std::vector<Value>& args);

  /// For QueryEngine/Ir and QueryEngine/Target only.
  llvm::IRBuilderBase& builder();
  llvm::Type* llvmType(IrType type);
  IrModule& ir();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace kiln
