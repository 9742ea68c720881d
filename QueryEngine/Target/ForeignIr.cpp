#include "QueryEngine/Target/ForeignIr.h"

#include <llvm/IR/DebugInfo.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/ReplaceConstant.h>
#include <llvm/IR/Verifier.h>
#include <llvm/IRReader/IRReader.h>
#include <llvm/Linker/Linker.h>
#include <llvm/Support/MemoryBuffer.h>
#include <llvm/Support/SourceMgr.h>
#include <llvm/Transforms/Utils/Cloning.h>

#include <algorithm>
#include <cstddef>

#include "CudaMgr/Host/HostStopState.h"
#include "QueryEngine/Ir/Machine.h"
#include "QueryEngine/Target/Backend/Compiler.h"
#include "Shared/Text.h"
#include "kiln/device/DeviceKernel.h"

namespace kiln {
namespace {

template <typename Printable>
std::string printed(const Printable& item) {
  std::string text;
  llvm::raw_string_ostream(text) << item;
  return text;
}

/// Compilers turn some powers into functions of their own, which the runtime lacks.
void restorePowers(llvm::Module& module) {
  for (const auto& [name, base] : {std::pair{"exp2", 2.0},
                                   {"llvm.exp2.f64", 2.0},
                                   {"exp10", 10.0},
                                   {"llvm.exp10.f64", 10.0}}) {
    llvm::Function* function = module.getFunction(name);
    if (function == nullptr || !function->isDeclaration()) continue;
    for (llvm::User* user : llvm::make_early_inc_range(function->users())) {
      auto* call = llvm::dyn_cast<llvm::CallInst>(user);
      if (call == nullptr || call->arg_size() != 1 || !call->getType()->isDoubleTy() ||
          call->getArgOperand(0)->getType() != call->getType()) {
        continue;
      }
      llvm::IRBuilder<> builder(call);
      const llvm::FunctionCallee power =
          module.getOrInsertFunction("kiln_pow", call->getType(), call->getType(), call->getType());
      call->replaceAllUsesWith(builder.CreateCall(
          power, {llvm::ConstantFP::get(call->getType(), base), call->getArgOperand(0)}));
      call->eraseFromParent();
    }
  }
}

/// The runtime has these for both targets, and LLVM the exact ones.
void redirectMaths(llvm::Module& module) {
  for (const char* name : {"exp", "log", "log2", "log10", "pow", "sin", "cos", "tan", "asin",
                           "acos", "atan", "atan2", "sinh", "cosh", "tanh", "cbrt", "fmod"}) {
    llvm::Function* function = module.getFunction(name);
    if (function != nullptr && function->isDeclaration()) function->setName(concat("kiln_", name));
  }
  llvm::Function* root = module.getFunction("sqrt");
  if (root == nullptr || !root->isDeclaration()) return;
  llvm::Function* exact = llvm::Intrinsic::getOrInsertDeclaration(
      &module, llvm::Intrinsic::sqrt, {llvm::Type::getDoubleTy(module.getContext())});
  if (root->getFunctionType() == exact->getFunctionType()) root->replaceAllUsesWith(exact);
}

/// Returns the definition of `name`, in a module that the caller then owns.
llvm::Function& parse(std::string_view code, const std::string& name, const IrModule& into,
                      std::unique_ptr<llvm::Module>& module) {
  initializeLlvm();
  throwOnErrors(into);
  const auto fail = [&](std::string_view problem) {
    throw InputError(concat("The LLVM IR of ", name, ' ', problem));
  };
  // Text needs names, and a zero after its end.
  const bool discards = into.context->shouldDiscardValueNames();
  into.context->setDiscardValueNames(false);
  llvm::SMDiagnostic error;
  module = llvm::parseIR(*llvm::MemoryBuffer::getMemBufferCopy(code), error, *into.context);
  into.context->setDiscardValueNames(discards);
  if (!module) {
    fail(concat("cannot be read: ", error.getMessage().str(),
                error.getLineNo() > 0 ? concat(" in line ", error.getLineNo()) : ""));
  }
  std::string problems;
  llvm::raw_string_ostream stream(problems);
  if (llvm::verifyModule(*module, &stream)) fail(concat("is invalid: ", problems));
  llvm::Function* function = module->getFunction(name);
  if (function == nullptr || function->isDeclaration()) fail("defines no function of that name");
  if (module->getNamedGlobal("llvm.global_ctors") != nullptr) fail("has a static constructor");

  llvm::StripDebugInfo(*module);
  if (llvm::NamedMDNode* flags = module->getModuleFlagsMetadata()) flags->eraseFromParent();
  module->setTargetTriple(into.module->getTargetTriple());
  module->setDataLayout(into.module->getDataLayout());
  for (llvm::Function& each : *module) {
    using enum llvm::Attribute::AttrKind;
    for (const auto kind :
         {OptimizeNone, NoInline, StackProtect, StackProtectStrong, StackProtectReq, UWTable}) {
      each.removeFnAttr(kind);
    }
  }
  redirectMaths(*module);
  restorePowers(*module);
  return *function;
}

/// What one of NVVM's registers for the grid holds on the CPU; null for any other intrinsic.
llvm::Value* gridRegister(llvm::IRBuilder<>& builder, llvm::StringRef name, llvm::Value* worker) {
  if (!name.consume_front("llvm.nvvm.read.ptx.sreg.")) return nullptr;
  if (name.starts_with("tid.")) return builder.getInt32(0);
  if (name.starts_with("ntid.")) return builder.getInt32(1);
  if (!name.starts_with("ctaid.") && !name.starts_with("nctaid.")) return nullptr;

  const auto load = [&](llvm::Type* type, size_t offset) {
    return builder.CreateLoad(type, builder.CreatePtrAdd(worker, builder.getInt64(offset)));
  };
  const auto extent = [&](int axis) {
    return builder.CreateZExt(
        load(builder.getInt32Ty(), offsetof(device::HostWorker, grid) + axis * sizeof(unsigned)),
        builder.getInt64Ty());
  };
  const int axis = name.back() - 'x';
  llvm::Value* value = extent(axis);
  if (name.starts_with("ctaid.")) {
    llvm::Value* index = load(builder.getInt64Ty(), offsetof(device::HostWorker, index));
    for (int faster = 0; faster < axis; ++faster) index = builder.CreateUDiv(index, extent(faster));
    value = builder.CreateURem(index, value);
  }
  return builder.CreateTrunc(value, builder.getInt32Ty());
}

std::vector<llvm::CallInst*> directCalls(llvm::Function& function) {
  std::vector<llvm::CallInst*> calls;
  for (llvm::Instruction& instruction : llvm::instructions(function)) {
    auto* call = llvm::dyn_cast<llvm::CallInst>(&instruction);
    if (call != nullptr && call->getCalledFunction() != nullptr) calls.push_back(call);
  }
  return calls;
}

/// Only the wrapper knows its worker, so what it calls is inlined first.
void replaceGridRegisters(llvm::Function& wrapper) {
  constexpr int kInlinedLevels = 6;
  for (int level = 0; level < kInlinedLevels; ++level) {
    for (llvm::CallInst* call : directCalls(wrapper)) {
      llvm::InlineFunctionInfo info;
      if (!call->getCalledFunction()->isDeclaration()) llvm::InlineFunction(*call, info);
    }
  }
  for (llvm::CallInst* call : directCalls(wrapper)) {
    llvm::IRBuilder<> builder(call);
    const llvm::StringRef name = call->getCalledFunction()->getName();
    if (llvm::Value* value = gridRegister(builder, name, wrapper.getArg(1))) {
      call->replaceAllUsesWith(value);
      call->eraseFromParent();
    }
  }
}

/// Makes the global `name`, which a GPU's host would set, mean a field of the `HostStopState`. The
/// wrapper leaves that field's address in a global, since any function may poll it.
void connectStopFlag(llvm::IRBuilder<>& wrapper, llvm::StringRef name, size_t offset) {
  llvm::Function& entry = *wrapper.GetInsertBlock()->getParent();
  llvm::GlobalVariable* flag = entry.getParent()->getNamedGlobal(name);
  if (flag == nullptr) return;
  llvm::PointerType* pointer = wrapper.getPtrTy();
  auto* address = new llvm::GlobalVariable(*entry.getParent(), pointer, false,
                                           llvm::GlobalValue::InternalLinkage,
                                           llvm::ConstantPointerNull::get(pointer));
  llvm::Value* state = wrapper.CreateLoad(
      pointer, wrapper.CreatePtrAdd(entry.getArg(1),
                                    wrapper.getInt64(offsetof(device::HostWorker, stopState))));
  wrapper.CreateStore(wrapper.CreatePtrAdd(state, wrapper.getInt64(offset)), address);

  llvm::convertUsersOfConstantsToInstructions({flag});
  for (llvm::Use& use : llvm::make_early_inc_range(flag->uses())) {
    auto* user = llvm::dyn_cast<llvm::Instruction>(use.getUser());
    if (user == nullptr) continue;
    llvm::IRBuilder<> start(&user->getFunction()->getEntryBlock().front());
    use.set(start.CreateAddrSpaceCast(start.CreateLoad(pointer, address), flag->getType()));
  }
}

void wrapForHost(llvm::Function& kernel, const std::vector<size_t>& parameterBytes) {
  llvm::Module& module = *kernel.getParent();
  const std::string entry = kernel.getName().str();
  for (const llvm::GlobalVariable& global : module.globals()) {
    constexpr unsigned kSharedSpace = 3;
    if (global.getAddressSpace() == kSharedSpace) {
      throw UnsupportedError(concat("The kernel ", entry, " needs a GPU's shared memory"));
    }
  }
  kernel.setName(entry + ".body");
  for (llvm::Function& function : module) {
    if (function.getCallingConv() == llvm::CallingConv::PTX_Kernel) {
      function.setCallingConv(llvm::CallingConv::C);
    }
  }
  llvm::IRBuilder<> builder(module.getContext());
  auto* type =
      llvm::FunctionType::get(builder.getVoidTy(), {builder.getPtrTy(), builder.getPtrTy()}, false);
  auto* wrapper = llvm::Function::Create(type, llvm::Function::ExternalLinkage, entry, module);
  builder.SetInsertPoint(llvm::BasicBlock::Create(module.getContext(), "", wrapper));
  connectStopFlag(builder, "runtime_interrupt_flag", offsetof(device::HostStopState, interrupted));
  connectStopFlag(builder, "dw_abort", offsetof(device::HostStopState, aborted));

  std::vector<llvm::Value*> args;
  size_t offset = 0;
  for (const llvm::Argument& parameter : kernel.args()) {
    llvm::Value* address = builder.CreatePtrAdd(wrapper->getArg(0), builder.getInt64(offset));
    args.push_back(parameter.hasByValAttr()
                       ? builder.CreateAddrSpaceCast(address, parameter.getType())
                       : builder.CreateAlignedLoad(parameter.getType(), address, llvm::Align(8)));
    offset += llvm::alignTo(parameterBytes[parameter.getArgNo()], sizeof(uint64_t));
  }
  builder.CreateCall(&kernel, args)->setAttributes(kernel.getAttributes());
  builder.CreateRetVoid();
  replaceGridRegisters(*wrapper);
}

/// The function `name` of `code` in the emitter's module, into which it is linked when first used.
llvm::Function* linkForeign(Emitter& emit, std::string_view code, const std::string& name) {
  llvm::Module& kernel = *emit.ir().module;
  const std::string linked = concat("user_", fingerprint(concat(name, ' ', code)).substr(0, 16));
  if (llvm::Function* known = kernel.getFunction(linked)) return known;
  std::unique_ptr<llvm::Module> module;
  llvm::Function& function = parse(code, name, emit.ir(), module);
  for (llvm::GlobalObject& object : module->global_objects()) {
    if (object.isDeclaration() || object.hasAppendingLinkage()) continue;
    object.setVisibility(llvm::GlobalValue::DefaultVisibility);
    object.setLinkage(llvm::GlobalValue::InternalLinkage);
    object.setComdat(nullptr);
  }
  function.setName(linked);
  function.setLinkage(llvm::GlobalValue::ExternalLinkage);
  function.addFnAttr(llvm::Attribute::AlwaysInline);
  if (llvm::Linker::linkModules(kernel, std::move(module))) {
    throw InputError(concat("The LLVM IR of ", name, " cannot be linked"));
  }
  return kernel.getFunction(linked);
}

/// What an address is based on, and its distance from that.
using Place = std::pair<const llvm::Value*, int64_t>;

Place placeOf(const llvm::Value* address) {
  const llvm::DataLayout layout("e-i64:64-i128:128");
  llvm::APInt offset(64, 0);
  const llvm::Value* base = address->stripAndAccumulateConstantOffsets(layout, offset, true);
  return {base, offset.getSExtValue()};
}

/// Appends the numbers that `store` writes, if it is `to[i] = to[i] + from[i]`.
bool appendAddedFields(const llvm::StoreInst& store, std::vector<AddedField>& fields) {
  const auto* sum = llvm::dyn_cast<llvm::BinaryOperator>(store.getValueOperand());
  if (sum == nullptr ||
      (sum->getOpcode() != llvm::Instruction::Add && sum->getOpcode() != llvm::Instruction::FAdd)) {
    return false;
  }
  const auto loadedFrom = [&](unsigned operand) {
    const auto* load = llvm::dyn_cast<llvm::LoadInst>(sum->getOperand(operand));
    return load != nullptr ? placeOf(load->getPointerOperand()) : Place();
  };
  const Place to = placeOf(store.getPointerOperand());
  const Place from{store.getFunction()->getArg(1), to.second};
  const std::pair operands{loadedFrom(0), loadedFrom(1)};
  const llvm::Type* type = sum->getType();
  const IrType each{type->isIntOrIntVectorTy() ? IrType::Kind::Int : IrType::Kind::Float,
                    static_cast<int>(type->getScalarSizeInBits())};
  if (to.first != store.getFunction()->getArg(0) || (each.bits != 32 && each.bits != 64) ||
      (operands != std::pair(to, from) && operands != std::pair(from, to)) || to.second < 0 ||
      to.second % each.bytes() != 0) {
    return false;
  }
  const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(type);
  for (size_t lane = 0; lane < (vector != nullptr ? vector->getNumElements() : 1); ++lane) {
    fields.push_back({to.second + lane * each.bytes(), each});
  }
  return true;
}

}  // namespace

Value callForeign(Emitter& emit, std::string_view code, const std::string& name, IrType result,
                  const std::vector<Value>& args) {
  std::vector<llvm::Type*> types;
  std::vector<llvm::Value*> values;
  for (const Value& arg : args) {
    types.push_back(emit.llvmType(arg.type()));
    values.push_back(arg.raw());
  }
  llvm::Function* function = linkForeign(emit, code, name);
  const auto* expected = llvm::FunctionType::get(emit.llvmType(result), types, false);
  if (function->getFunctionType() != expected) {
    throw InputError(concat("The function ", name, " is `", printed(*function->getFunctionType()),
                            "`, but its SQL types need `", printed(*expected), '`'));
  }
  llvm::CallInst* call = emit.builder().CreateCall(function, values);
  call->setCallingConv(function->getCallingConv());
  return {emit, call};
}

size_t foreignParameterCount(Emitter& emit, std::string_view code, const std::string& name) {
  return linkForeign(emit, code, name)->arg_size();
}

std::optional<std::vector<AddedField>> fieldsAddedBy(Emitter& emit, std::string_view code,
                                                     const std::string& name) {
  const llvm::Function& function = *linkForeign(emit, code, name);
  if (function.size() != 1 || function.arg_size() != 2) return std::nullopt;
  std::vector<AddedField> fields;
  for (const llvm::Instruction& instruction : function.front()) {
    const auto* store = llvm::dyn_cast<llvm::StoreInst>(&instruction);
    if (store != nullptr ? !appendAddedFields(*store, fields) : instruction.mayWriteToMemory())
      return std::nullopt;
  }
  std::ranges::sort(fields, {}, &AddedField::offset);
  const auto overlap = [](const AddedField& first, const AddedField& next) {
    return first.offset + first.type.bytes() > next.offset;
  };
  if (std::ranges::adjacent_find(fields, overlap) != fields.end()) return std::nullopt;
  return fields;
}

HostCode compileForHost(std::string_view code, const std::string& name, IrType result,
                        std::vector<IrType> parameters) {
  const std::string entry = "host_call";
  IrModule ir(entry);
  Emitter emit(ir, "arguments");
  if (foreignParameterCount(emit, code, name) > parameters.size()) parameters.push_back(kPtr);
  std::vector<Value> args;
  for (const IrType type : parameters) {
    const Value word = emit.functionArgument(0) + args.size() * sizeof(uint64_t);
    args.push_back(type == kI1 ? emit.load(kI8, word) != 0 : emit.load(type, word));
  }
  const Value value = callForeign(emit, code, name, result, args);
  if (result != kVoid)
    emit.store(emit.functionArgument(1), result == kI1 ? value.toUnsigned(kI8) : value);
  emit.finish();
  addHostEntry(emit);
  return loadObjectFile(compileIr(std::move(ir), hostArchitecture(), Output::Loadable), entry);
}

ForeignKernel foreignKernel(std::string_view code, const std::string& entry, TargetKind kind) {
  ForeignKernel result{IrModule(entry)};
  std::unique_ptr<llvm::Module> module;
  llvm::Function& kernel = parse(code, entry, result.ir, module);
  result.ir.module = std::move(module);
  if (!kernel.getReturnType()->isVoidTy() || kernel.isVarArg() || !kernel.use_empty()) {
    throw InputError(
        concat("The kernel ", entry, " must return void, take fixed parameters and not be called"));
  }
  const llvm::DataLayout layout("e-i64:64-i128:128");
  for (const llvm::Argument& parameter : kernel.args()) {
    llvm::Type* type =
        parameter.hasByValAttr() ? parameter.getParamByValType() : parameter.getType();
    result.parameterBytes.push_back(layout.getTypeAllocSize(type));
  }
  kernel.setLinkage(llvm::GlobalValue::ExternalLinkage);
  kernel.setComdat(nullptr);
  if (kind == TargetKind::Cpu) {
    wrapForHost(kernel, result.parameterBytes);
  } else {
    kernel.setCallingConv(llvm::CallingConv::PTX_Kernel);
  }
  return result;
}

}  // namespace kiln
