#include "QueryEngine/Ir/Machine.h"

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/Module.h>

namespace kiln {
namespace {

llvm::AtomicOrdering toLlvm(Ordering ordering) {
  if (ordering == Ordering::Relaxed) return llvm::AtomicOrdering::Monotonic;
  if (ordering == Ordering::Both) return llvm::AtomicOrdering::AcquireRelease;
  return ordering == Ordering::Acquire ? llvm::AtomicOrdering::Acquire
                                       : llvm::AtomicOrdering::Release;
}

llvm::AtomicRMWInst::BinOp toLlvm(AtomicOp op, IrType type) {
  switch (op) {
    case AtomicOp::Add:
      return type.kind == IrType::Kind::Float ? llvm::AtomicRMWInst::FAdd
                                              : llvm::AtomicRMWInst::Add;
    case AtomicOp::MaxUnsigned:
      return llvm::AtomicRMWInst::UMax;
    case AtomicOp::Xor:
      return llvm::AtomicRMWInst::Xor;
    case AtomicOp::Or:
      return llvm::AtomicRMWInst::Or;
    default:
      return llvm::AtomicRMWInst::Xchg;
  }
}

llvm::SyncScope::ID scopeId(Emitter& emit, std::string_view scope) {
  return emit.ir().context->getOrInsertSyncScopeID(scope);
}

/// Adds the entry function, and calls the emitter's function from it.
llvm::Function* addEntry(Emitter& emit, unsigned parameters) {
  llvm::IRBuilderBase& builder = emit.builder();
  llvm::Function* body = builder.GetInsertBlock()->getParent();
  const std::vector<llvm::Type*> types(parameters, builder.getPtrTy());
  auto* entry =
      llvm::Function::Create(llvm::FunctionType::get(builder.getVoidTy(), types, false),
                             llvm::Function::ExternalLinkage, emit.ir().entry, *emit.ir().module);
  entry->setDoesNotThrow();
  builder.SetInsertPoint(llvm::BasicBlock::Create(builder.getContext(), "", entry));
  llvm::Value* second = llvm::ConstantPointerNull::get(builder.getPtrTy());
  if (parameters == 2) second = entry->getArg(1);
  builder.CreateCall(body, {entry->getArg(0), second});
  builder.CreateRetVoid();
  return entry;
}

}  // namespace

Value atomicUpdate(AtomicOp op, const Value& address, const Value& operand,
                   std::string_view scope) {
  Emitter& emit = address.emitter();
  return {emit,
          emit.builder().CreateAtomicRMW(toLlvm(op, operand.type()), address.raw(), operand.raw(),
                                         llvm::Align(operand.type().bytes()),
                                         llvm::AtomicOrdering::Monotonic, scopeId(emit, scope))};
}

Value atomicCompareExchange(const Value& address, const Value& expected, const Value& desired,
                            Ordering ordering, std::string_view scope) {
  Emitter& emit = address.emitter();
  llvm::Value* pair = emit.builder().CreateAtomicCmpXchg(
      address.raw(), expected.raw(), desired.raw(), llvm::Align(desired.type().bytes()),
      toLlvm(ordering),
      ordering == Ordering::Both ? llvm::AtomicOrdering::Acquire : llvm::AtomicOrdering::Monotonic,
      scopeId(emit, scope));
  return {emit, emit.builder().CreateExtractValue(pair, 0)};
}

Value atomicLoad(IrType type, const Value& address, Ordering ordering, std::string_view scope) {
  Emitter& emit = address.emitter();
  const Value value = emit.load(type, address);
  llvm::cast<llvm::LoadInst>(value.raw())->setAtomic(toLlvm(ordering), scopeId(emit, scope));
  return value;
}

void atomicStore(const Value& address, const Value& value, Ordering ordering,
                 std::string_view scope) {
  Emitter& emit = address.emitter();
  emit.builder()
      .CreateAlignedStore(value.raw(), address.raw(), llvm::Align(value.type().bytes()))
      ->setAtomic(toLlvm(ordering), scopeId(emit, scope));
}

Value loadLanes(IrType vector, const Value& address) {
  const Value value = address.emitter().loadInvariant(vector, address);
  llvm::cast<llvm::LoadInst>(value.raw())->setAlignment(llvm::Align(std::min(vector.bytes(), 16)));
  return value;
}

Value gatherLanes(IrType type, const Value& array, const Value& indexes) {
  Emitter& emit = array.emitter();
  llvm::Value* addresses =
      emit.builder().CreateGEP(emit.llvmType(type), array.raw(), indexes.raw());
  return {emit, emit.builder().CreateMaskedGather(emit.llvmType(type.vector(indexes.type().lanes)),
                                                  addresses, llvm::Align(type.bytes()))};
}

void storeUnaligned(const Value& address, const Value& value) {
  address.emitter().builder().CreateAlignedStore(value.raw(), address.raw(), llvm::Align(1));
}

void prefetchLine(const Value& address, bool forWriting) {
  Emitter& emit = address.emitter();
  const Value intoEveryCache = emit.constant(kI32, 3);
  const Value asData = emit.constant(kI32, 1);
  emit.callIntrinsic("llvm.prefetch", kVoid,
                     {address, emit.constant(kI32, forWriting ? 1 : 0), intoEveryCache, asData});
}

void copyBytes(const Value& to, const Value& from, const Value& count) {
  to.emitter().builder().CreateMemCpy(to.raw(), llvm::Align(1), from.raw(), llvm::Align(1),
                                      count.raw());
}

Value laneNumbers(Emitter& emit, IrType vector) {
  return {emit, emit.builder().CreateStepVector(emit.llvmType(vector))};
}

Value besideAnother(const Value& load) {
  auto* instruction = llvm::cast<llvm::Instruction>(load.raw());
  instruction->setMetadata(kBesideAnother, llvm::MDNode::get(instruction->getContext(), {}));
  return load;
}

Value bitsFrom(const Value& low, const Value& high, const Operand& shift) {
  Emitter& emit = low.emitter();
  return emit.callIntrinsic("llvm.fshr", low.type(),
                            {high, low, emit.materialize(shift, low.type())});
}

Value withLane(const Value& vector, int lane, const Value& value) {
  return {vector.emitter(),
          vector.emitter().builder().CreateInsertElement(vector.raw(), value.raw(), lane)};
}

Value pushLane(const Value& vector, const Value& first) {
  llvm::IRBuilderBase& builder = vector.emitter().builder();
  llvm::SmallVector<int> sources{0};
  for (int lane = 1; lane < vector.type().lanes; ++lane) sources.push_back(lane - 1);
  llvm::Value* moved = builder.CreateShuffleVector(vector.raw(), sources);
  return withLane({vector.emitter(), moved}, 0, first);
}

Value pointerInSpace(const Value& address, unsigned space) {
  llvm::IRBuilderBase& builder = address.emitter().builder();
  llvm::Value* pointer = builder.CreateIntToPtr(address.raw(), builder.getPtrTy(space));
  return {address.emitter(), builder.CreateAddrSpaceCast(pointer, builder.getPtrTy())};
}

Value staticArray(Emitter& emit, size_t bytes, unsigned space) {
  llvm::IRBuilderBase& builder = emit.builder();
  auto* type = llvm::ArrayType::get(builder.getInt8Ty(), bytes);
  auto* array = new llvm::GlobalVariable(  // The module owns it.
      *emit.ir().module, type, false, llvm::GlobalValue::InternalLinkage,
      llvm::UndefValue::get(type), "array", nullptr, llvm::GlobalValue::NotThreadLocal, space);
  array->setAlignment(llvm::Align(16));
  return {emit, builder.CreateAddrSpaceCast(array, builder.getPtrTy())};
}

void resizeArray(const Value& array, size_t bytes) {
  auto* global = llvm::cast<llvm::GlobalVariable>(array.raw()->stripPointerCasts());
  global->replaceInitializer(
      llvm::UndefValue::get(llvm::ArrayType::get(array.emitter().llvmType(kI8), bytes)));
}

Value dynamicArray(Emitter& emit, unsigned space) {
  llvm::IRBuilderBase& builder = emit.builder();
  auto* array = new llvm::GlobalVariable(  // The module owns it.
      *emit.ir().module, llvm::ArrayType::get(builder.getInt8Ty(), 0), false,
      llvm::GlobalValue::ExternalLinkage, nullptr, "dynamic", nullptr,
      llvm::GlobalValue::NotThreadLocal, space);
  array->setAlignment(llvm::Align(16));
  return {emit, builder.CreateAddrSpaceCast(array, builder.getPtrTy())};
}

void addHostEntry(Emitter& emit) { addEntry(emit, 2); }

void addGpuEntry(Emitter& emit, size_t argumentWords) {
  llvm::Function* entry = addEntry(emit, 1);
  llvm::LLVMContext& context = entry->getContext();
  auto* words = llvm::ArrayType::get(llvm::Type::getInt64Ty(context), argumentWords);
  entry->setCallingConv(llvm::CallingConv::PTX_Kernel);
  entry->addParamAttr(0, llvm::Attribute::getWithByValType(context, words));
  entry->addParamAttr(0, llvm::Attribute::getWithAlignment(context, llvm::Align(8)));
  entry->addParamAttr(0, llvm::Attribute::get(context, "nvvm.grid_constant"));
  entry->addFnAttr("nvvm.maxntid", std::to_string(emit.ir().blockSize));
  for (llvm::Function& function : *emit.ir().module) {
    if (!function.isDeclaration()) function.setConvergent();
  }
}

}  // namespace kiln
