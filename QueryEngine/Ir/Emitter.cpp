#include "QueryEngine/Ir/Emitter.h"

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/Intrinsics.h>
#include <llvm/IR/MDBuilder.h>
#include <llvm/IR/Module.h>

#include <algorithm>
#include <array>
#include <bit>

#include "Shared/Log.h"

namespace kiln {
namespace {

llvm::Align naturalAlignment(IrType type) {
  const auto bytes = static_cast<unsigned>(std::max(type.bytes() * type.lanes, 1));
  return llvm::Align(std::min(1U << std::countr_zero(bytes), 16U));
}

std::vector<llvm::Value*> rawValues(const std::vector<Value>& values) {
  std::vector<llvm::Value*> raw(values.size());
  std::transform(values.begin(), values.end(), raw.begin(), [](const Value& v) { return v.raw(); });
  return raw;
}

llvm::MDNode* loopHint(llvm::LLVMContext& context, Unroll unroll) {
  const char* hint = unroll == Unroll::Fully ? "llvm.loop.unroll.full" : "llvm.loop.unroll.disable";
  llvm::MDNode* loop = llvm::MDNode::getDistinct(
      context, {nullptr, llvm::MDNode::get(context, llvm::MDString::get(context, hint))});
  loop->replaceOperandWith(0, loop);
  return loop;
}

}  // namespace

IrModule::IrModule(std::string entryName)
    : context(std::make_unique<llvm::LLVMContext>()),
      module(std::make_unique<llvm::Module>("kiln", *context)),
      entry(std::move(entryName)) {}
IrModule::IrModule(IrModule&&) noexcept = default;
IrModule::~IrModule() = default;

Value Variable::get() const { return address_.emitter().load(type_, address_); }

void Variable::set(const Operand& value) const {
  Emitter& emit = address_.emitter();
  emit.store(address_, emit.materialize(value, type_));
}

struct Emitter::State {
  explicit State(IrModule& module) : ir(module), builder(*module.context) {}

  llvm::BasicBlock* newBlock() { return llvm::BasicBlock::Create(*ir.context, "", function); }

  /// Ends the current block with a jump to `target`, and goes on in `next`.
  void branch(llvm::BasicBlock* target, llvm::BasicBlock* next) {
    builder.CreateBr(target);
    continueIn(next);
  }

  void continueIn(llvm::BasicBlock* next) {
    if (next != &function->back()) next->moveAfter(&function->back());
    builder.SetInsertPoint(next);
  }

  llvm::AllocaInst* allocate(llvm::Type* type, llvm::Align alignment) const {
    return new llvm::AllocaInst(type, 0, nullptr, alignment, "", function->front().begin());
  }

  void conditional(const Bool& condition, Body then, llvm::MDNode* weights) {
    if (condition.isAlways(false)) return;
    llvm::BasicBlock* body = newBlock();
    llvm::BasicBlock* end = newBlock();
    builder.CreateCondBr(condition.raw(), body, end, weights);
    continueIn(body);
    then();
    branch(end, end);
  }

  IrModule& ir;
  llvm::IRBuilder<> builder;
  llvm::Function* function = nullptr;
  Anchor entry;
};

Emitter::Emitter(IrModule& ir, std::string_view name) : state_(std::make_unique<State>(ir)) {
  llvm::Type* pointer = llvmType(kPtr);
  state_->function =
      llvm::Function::Create(llvm::FunctionType::get(llvmType(kVoid), {pointer, pointer}, false),
                             llvm::Function::InternalLinkage, name, *ir.module);
  state_->function->addFnAttr(llvm::Attribute::AlwaysInline);
  state_->function->setDoesNotThrow();
  builder().SetInsertPoint(state_->newBlock());
  state_->entry = anchor();
}

Emitter::~Emitter() = default;

Value Emitter::functionArgument(unsigned position) {
  return {*this, state_->function->getArg(position)};
}

void Emitter::finish() { builder().CreateRetVoid(); }

Value Emitter::constant(IrType type, Int128 value) {
  if (type.kind == IrType::Kind::Float) return floating(type, static_cast<double>(value));
  if (type.kind == IrType::Kind::Pointer) {
    KILN_CHECK(value == 0);
    return {*this, llvm::Constant::getNullValue(llvmType(type))};
  }
  const std::array words{static_cast<uint64_t>(value), static_cast<uint64_t>(value >> 64)};
  return {*this,
          llvm::ConstantInt::get(llvmType(type), llvm::APInt(128, words).sextOrTrunc(type.bits))};
}

Value Emitter::floating(IrType type, double value) {
  return {*this, llvm::ConstantFP::get(llvmType(type), value)};
}

Bool Emitter::boolean(bool value) { return Bool(Value(*this, builder().getInt1(value))); }

Value Emitter::materialize(const Operand& operand, IrType type) {
  if (!operand.value.exists()) return constant(type, operand.constant);
  const IrType given = operand.value.type();
  if (given == type) return operand.value;
  KILN_CHECK(given.lanes == 1 && given.vector(type.lanes) == type);
  return {*this, builder().CreateVectorSplat(type.lanes, operand.value.raw())};
}

Variable Emitter::variable(const Value& initial) {
  const Variable result = variable(initial.type());
  result.set(initial);
  return result;
}

Variable Emitter::variable(IrType type) {
  return {Value(*this, state_->allocate(llvmType(type), naturalAlignment(type))), type};
}

Value Emitter::stackBytes(size_t bytes) {
  return {*this, state_->allocate(llvm::ArrayType::get(llvmType(kI8), bytes), llvm::Align(64))};
}

Value Emitter::load(IrType type, const Value& address) {
  return {*this,
          builder().CreateAlignedLoad(llvmType(type), address.raw(), naturalAlignment(type))};
}

Value Emitter::loadInvariant(IrType type, const Value& address) {
  const Value value = load(type, address);
  llvm::cast<llvm::LoadInst>(value.raw())
      ->setMetadata(llvm::LLVMContext::MD_invariant_load,
                    llvm::MDNode::get(builder().getContext(), {}));
  return value;
}

void Emitter::store(const Value& address, const Value& value) {
  builder().CreateAlignedStore(value.raw(), address.raw(), naturalAlignment(value.type()));
}

Value Emitter::element(const Value& array, IrType type, const Value& index) {
  if (!std::has_single_bit(static_cast<unsigned>(type.bytes())) || index.type().lanes > 1)
    return array + index.toUnsigned(kI64) * type.bytes();
  // A product would be merged with the shifts that made the index, which costs a GPU more.
  return {*this, builder().CreateGEP(llvmType(IrType::integer(type.bits)), array.raw(),
                                     index.toUnsigned(kI64).raw())};
}

Value Emitter::extractLane(const Value& vector, const Operand& lane) {
  return {*this, builder().CreateExtractElement(vector.raw(), materialize(lane, kI32).raw())};
}

void Emitter::ifThen(const Bool& condition, Body then) {
  state_->conditional(condition, then, nullptr);
}

void Emitter::ifRarely(const Bool& condition, Body then) {
  state_->conditional(condition, then,
                      llvm::MDBuilder(builder().getContext()).createUnlikelyBranchWeights());
}

void Emitter::ifThenElse(const Bool& condition, Body then, Body otherwise) {
  llvm::BasicBlock* first = state_->newBlock();
  llvm::BasicBlock* second = state_->newBlock();
  llvm::BasicBlock* end = state_->newBlock();
  builder().CreateCondBr(condition.raw(), first, second);
  state_->continueIn(first);
  then();
  state_->branch(end, second);
  otherwise();
  state_->branch(end, end);
}

void Emitter::whileLoop(FunctionRef<Bool()> condition, Body body) {
  loop([&](Label exit) {
    jumpIf(!condition(), exit);
    body();
  });
}

void Emitter::loop(FunctionRef<void(Label)> body) {
  llvm::BasicBlock* head = state_->newBlock();
  llvm::BasicBlock* exit = state_->newBlock();
  state_->branch(head, head);
  body(Label{exit});
  state_->branch(head, exit);
}

void Emitter::forRange(const Value& begin, const Operand& end, const Operand& step,
                       FunctionRef<void(const Value&)> body, Unroll unroll) {
  const Variable counter = variable(begin);
  llvm::BasicBlock* latch = nullptr;
  loop([&](Label exit) {
    const Value index = counter.get();
    jumpIf(!lessUnsigned(index, end), exit);
    body(index);
    counter.set(index + step);
    latch = builder().GetInsertBlock();
  });
  if (unroll != Unroll::Default) {
    latch->getTerminator()->setMetadata(llvm::LLVMContext::MD_loop,
                                        loopHint(builder().getContext(), unroll));
  }
}

void Emitter::block(FunctionRef<void(Label)> body) {
  llvm::BasicBlock* end = state_->newBlock();
  body(Label{end});
  state_->branch(end, end);
}

void Emitter::jump(Label target) { state_->branch(target.block, state_->newBlock()); }

void Emitter::jumpIf(const Bool& condition, Label target) {
  if (condition.isAlways(false)) return;
  llvm::BasicBlock* next = state_->newBlock();
  builder().CreateCondBr(condition.raw(), target.block, next);
  state_->continueIn(next);
}

void Emitter::returnNow() {
  builder().CreateRetVoid();
  state_->continueIn(state_->newBlock());
}

Anchor Emitter::anchor() {
  const Anchor here{builder().GetInsertBlock()};
  llvm::BasicBlock* next = state_->newBlock();
  state_->branch(next, next);
  return here;
}

void Emitter::at(Anchor anchor, Body body) {
  const llvm::IRBuilderBase::InsertPointGuard restore(builder());
  builder().SetInsertPoint(anchor.block->getTerminator());
  body();
  KILN_CHECK(builder().GetInsertBlock() == anchor.block);
}

Anchor Emitter::entry() const { return state_->entry; }

Value Emitter::callRuntime(std::string_view name, IrType result, const std::vector<Value>& args) {
  std::vector<llvm::Type*> types;
  types.reserve(args.size());
  for (const Value& arg : args) types.push_back(arg.raw()->getType());
  const llvm::FunctionCallee callee = state_->ir.module->getOrInsertFunction(
      name, llvm::FunctionType::get(llvmType(result), types, false));
  return {*this, builder().CreateCall(callee, rawValues(args))};
}

Value Emitter::callIntrinsic(std::string_view name, IrType result, const std::vector<Value>& args) {
  const llvm::Intrinsic::ID id = llvm::Intrinsic::lookupIntrinsicID(name);
  KILN_CHECK(id != llvm::Intrinsic::not_intrinsic);
  return {*this, builder().CreateIntrinsic(llvmType(result), id, rawValues(args))};
}

llvm::IRBuilderBase& Emitter::builder() { return state_->builder; }

llvm::Type* Emitter::llvmType(IrType type) {
  llvm::Type* scalar = builder().getVoidTy();
  if (type.kind == IrType::Kind::Int) scalar = builder().getIntNTy(type.bits);
  if (type.kind == IrType::Kind::Pointer) scalar = builder().getPtrTy();
  if (type.kind == IrType::Kind::Float) {
    scalar = type.bits == 32 ? builder().getFloatTy() : builder().getDoubleTy();
  }
  return type.lanes == 1 ? scalar : llvm::FixedVectorType::get(scalar, type.lanes);
}

IrModule& Emitter::ir() { return state_->ir; }

}  // namespace kiln
