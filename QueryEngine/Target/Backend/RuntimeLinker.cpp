#include <llvm/Bitcode/BitcodeReader.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/Module.h>
#include <llvm/Linker/Linker.h>

#include "QueryEngine/Target/Backend/HostCode.h"
#include "QueryEngine/Target/Backend/Stages.h"
#include "Shared/Text.h"
#include "kiln/Error.h"

namespace kiln {

// Embedded by QueryEngine/Intrinsics/CMakeLists.txt.
std::string_view hostRuntimeBitcode();
std::string_view cudaRuntimeBitcode();

namespace {

using llvm::Instruction;
using Builder = llvm::IRBuilder<>;
using Operands = llvm::SmallVector<llvm::Value*, 4>;

template <typename Printable>
std::string describe(const Printable& item) {
  std::string text;
  llvm::raw_string_ostream(text) << item;
  return text;
}

bool isIntegerOf(const llvm::Type* type, unsigned minBits, unsigned maxBits) {
  return type->isIntOrIntVectorTy() && type->getScalarSizeInBits() >= minBits &&
         type->getScalarSizeInBits() <= maxBits;
}

bool isFloatOrDouble(const llvm::Type* type) {
  return type->getScalarType()->isFloatTy() || type->getScalarType()->isDoubleTy();
}

/// Such as "exp" for a call of llvm.exp.f64; empty for what needs no maths library.
llvm::StringRef libmName(const Instruction& instruction) {
  const auto* call = llvm::dyn_cast<llvm::IntrinsicInst>(&instruction);
  if (call == nullptr) return {};
  const llvm::StringRef name = llvm::Intrinsic::getBaseName(call->getIntrinsicID()).substr(5);
  const bool known = llvm::is_contained<llvm::StringRef>(
      {"exp", "log", "log2", "log10", "pow", "sin", "cos", "tan", "asin", "acos", "atan", "atan2",
       "sinh", "cosh", "tanh"},
      name);
  return known ? name : "";
}

/// LLVM itself expands the division of integers wider than 128 bits.
bool needsRuntime(const Instruction& instruction) {
  const llvm::Type* type = instruction.getType();
  switch (instruction.getOpcode()) {
    case Instruction::SDiv:
    case Instruction::UDiv:
    case Instruction::SRem:
    case Instruction::URem:
      return isIntegerOf(type, 65, 128);
    case Instruction::SIToFP:
    case Instruction::UIToFP:
      return isIntegerOf(instruction.getOperand(0)->getType(), 65, 192) && isFloatOrDouble(type);
    case Instruction::FPToSI:
    case Instruction::FPToUI:
      return isIntegerOf(type, 65, 128) && isFloatOrDouble(instruction.getOperand(0)->getType());
    case Instruction::FRem:
      return isFloatOrDouble(type);
    default:
      return type->getScalarType()->isDoubleTy() && !libmName(instruction).empty();
  }
}

llvm::Value* call(Builder& builder, const llvm::Twine& name, llvm::Type* result,
                  const Operands& arguments) {
  llvm::SmallVector<llvm::Type*, 4> types;
  for (const llvm::Value* argument : arguments) types.push_back(argument->getType());
  llvm::Module& module = *builder.GetInsertBlock()->getModule();
  auto* type = llvm::FunctionType::get(result, types, false);
  return builder.CreateCall(module.getOrInsertFunction(("kiln_" + name).str(), type), arguments);
}

llvm::Value* callForWide(Builder& builder, const llvm::Twine& name, llvm::Type* result,
                         const Operands& arguments) {
  auto* words = llvm::FixedVectorType::get(builder.getInt64Ty(), 2);
  llvm::Value* pair = call(builder, name + "_i128", words, arguments);
  const auto word = [&](uint64_t index) {
    return builder.CreateZExt(builder.CreateExtractElement(pair, index), builder.getInt128Ty());
  };
  llvm::Value* low = word(0);
  return builder.CreateTrunc(builder.CreateOr(builder.CreateShl(word(1), 64), low), result);
}

Operands splitIntoWords(Builder& builder, const Operands& values, bool isSigned) {
  Operands words;
  for (llvm::Value* value : values) {
    llvm::Value* wide = builder.CreateIntCast(value, builder.getInt128Ty(), isSigned);
    words.push_back(builder.CreateTrunc(wide, builder.getInt64Ty()));
    words.push_back(builder.CreateTrunc(builder.CreateLShr(wide, 64), builder.getInt64Ty()));
  }
  return words;
}

llvm::Value* convertToFloat(Builder& builder, llvm::Value* value, bool isSigned, llvm::Type* type) {
  const auto convert = [&](llvm::Value* narrow) {
    const auto name = concat(isSigned ? "sitofp_f" : "uitofp_f", type->getScalarSizeInBits());
    return call(builder, name, type, splitIntoWords(builder, {narrow}, isSigned));
  };
  llvm::Type* source = value->getType();
  if (source->getIntegerBitWidth() <= 128) return convert(value);

  // Past 128 bits the low word can only break a tie, which one bit does as well.
  llvm::Value* narrow = builder.CreateTrunc(value, builder.getInt128Ty());
  llvm::Value* fits = builder.CreateICmpEQ(builder.CreateIntCast(narrow, source, isSigned), value);
  llvm::Value* sticky = builder.CreateIsNotNull(builder.CreateTrunc(value, builder.getInt64Ty()));
  llvm::Value* upper = isSigned ? builder.CreateAShr(value, 64) : builder.CreateLShr(value, 64);
  upper = builder.CreateOr(upper, builder.CreateZExt(sticky, source));
  llvm::Value* converted = convert(builder.CreateSelect(fits, value, upper));
  llvm::Value* scaled = builder.CreateFMul(converted, llvm::ConstantFP::get(type, 0x1p64));
  return builder.CreateSelect(fits, converted, scaled);
}

/// What `instruction` gives for scalar `operands`.
llvm::Value* lowerScalar(Builder& builder, const Instruction& instruction, Operands operands) {
  llvm::Type* type = instruction.getType()->getScalarType();
  const unsigned opcode = instruction.getOpcode();
  if (instruction.isIntDivRem()) {
    const bool isSigned = opcode == Instruction::SDiv || opcode == Instruction::SRem;
    return callForWide(builder, instruction.getOpcodeName(), type,
                       splitIntoWords(builder, operands, isSigned));
  }
  if (opcode == Instruction::SIToFP || opcode == Instruction::UIToFP) {
    return convertToFloat(builder, operands[0], opcode == Instruction::SIToFP, type);
  }
  llvm::Type* doubleType = builder.getDoubleTy();
  for (llvm::Value*& operand : operands) operand = builder.CreateFPExt(operand, doubleType);
  if (instruction.isCast()) return callForWide(builder, "fptoi", type, operands);
  const llvm::StringRef name = opcode == Instruction::FRem ? "fmod" : libmName(instruction);
  return builder.CreateFPTrunc(call(builder, name, doubleType, operands), type);
}

llvm::Value* lower(Instruction& instruction) {
  Builder builder(&instruction);
  Operands operands;
  for (llvm::Value* operand : instruction.operand_values()) {
    // The runtime branches on its arguments, which poison would make undefined.
    if (!llvm::isa<llvm::Function>(operand)) operands.push_back(builder.CreateFreeze(operand));
  }
  auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(instruction.getType());
  if (vector == nullptr) return lowerScalar(builder, instruction, operands);

  llvm::Value* result = llvm::PoisonValue::get(vector);
  for (uint64_t lane = 0; lane < vector->getNumElements(); ++lane) {
    Operands lanes;
    for (llvm::Value* operand : operands) {
      lanes.push_back(builder.CreateExtractElement(operand, lane));
    }
    result = builder.CreateInsertElement(result, lowerScalar(builder, instruction, lanes), lane);
  }
  return result;
}

void lowerToRuntimeCalls(llvm::Module& module) {
  std::vector<Instruction*> found;
  for (llvm::Function& function : module) {
    for (Instruction& instruction : llvm::instructions(function)) {
      if (needsRuntime(instruction)) found.push_back(&instruction);
    }
  }
  for (Instruction* instruction : found) {
    instruction->replaceAllUsesWith(lower(*instruction));
    instruction->eraseFromParent();
  }
}

std::vector<const llvm::Function*> undefinedFunctions(const llvm::Module& module, TargetKind kind) {
  std::vector<const llvm::Function*> functions;
  for (const llvm::Function& function : module) {
    if (!function.isDeclaration() || function.isIntrinsic() || function.use_empty()) continue;
    if (kind == TargetKind::Cpu && isHostFunction(function.getName())) continue;
    functions.push_back(&function);
  }
  return functions;
}

/// LLVM allows a call of another type than its callee's, and later deletes it as undefined.
void checkCalls(const llvm::Function& declaration, const llvm::Module& runtime) {
  const std::string name = declaration.getName().str();
  const llvm::Function* definition = runtime.getFunction(name);
  if (definition == nullptr || definition->isDeclaration() || definition->hasLocalLinkage()) {
    throw UnsupportedError(concat("A kernel calls ", name, ", which the runtime does not define."));
  }
  for (const llvm::User* user : declaration.users()) {
    const auto* site = llvm::dyn_cast<llvm::CallBase>(user);
    if (site != nullptr && site->getFunctionType() != definition->getFunctionType()) {
      throw InputError(concat("A kernel calls ", name, " as `", describe(*site->getFunctionType()),
                              "`, but it is `", describe(*definition->getFunctionType()), "`."));
    }
  }
}

/// Reads the functions' bodies only when they are linked.
std::unique_ptr<llvm::Module> openRuntime(const llvm::Module& kernel, TargetKind kind) {
  const auto bitcode = kind == TargetKind::Cpu ? hostRuntimeBitcode() : cudaRuntimeBitcode();
  auto runtime = llvm::getLazyBitcodeModule({bitcode, "runtime"}, kernel.getContext());
  if (!runtime) {
    throw Error(concat("Kiln's runtime is unreadable: ", llvm::toString(runtime.takeError())));
  }
  (*runtime)->setTargetTriple(kernel.getTargetTriple());
  (*runtime)->setDataLayout(kernel.getDataLayout());
  return std::move(*runtime);
}

[[noreturn]] void refuse(const Instruction& instruction, TargetKind kind) {
  throw UnsupportedError(concat("Kiln cannot do `", llvm::StringRef(describe(instruction)).trim(),
                                "` on the ", kind == TargetKind::Cpu ? "CPU." : "GPU."));
}

bool isUnusualFloat(const llvm::Type* type) {
  return type->isFPOrFPVectorTy() && type->getScalarSizeInBits() > 64;
}

bool isEmittableIntrinsic(const llvm::IntrinsicInst& call, TargetKind kind) {
  const llvm::StringRef name = llvm::Intrinsic::getBaseName(call.getIntrinsicID()).substr(5);
  if (name.starts_with("nvvm.")) return kind == TargetKind::Cuda;
  if (name.starts_with("x86.")) return kind == TargetKind::Cpu;
  // A trap ends the host program, or poisons its GPU context; the others need a maths library.
  return libmName(call).empty() &&
         !llvm::is_contained<llvm::StringRef>({"trap", "debugtrap", "ubsantrap", "exp2", "exp10",
                                               "powi", "sincos", "sincospi", "modf"},
                                              name);
}

bool isEmittable(const Instruction& instruction, TargetKind kind) {
  const llvm::Type* type = instruction.getType();
  const auto hasUnusualFloat = [](const llvm::Value* value) {
    return isUnusualFloat(value->getType());
  };
  if (isUnusualFloat(type) || llvm::any_of(instruction.operand_values(), hasUnusualFloat)) {
    return false;
  }
  if (instruction.isAtomic() && !llvm::isa<llvm::FenceInst>(instruction)) {
    return instruction.getAccessType()->getScalarSizeInBits() <= 64;
  }
  switch (instruction.getOpcode()) {
    case Instruction::SIToFP:
    case Instruction::UIToFP:
      return instruction.getOperand(0)->getType()->getScalarSizeInBits() <= 64;
    case Instruction::FPToSI:
    case Instruction::FPToUI:
      return type->getScalarSizeInBits() <= 64;
    case Instruction::FRem:
      return false;
    case Instruction::Alloca:
      return llvm::cast<llvm::AllocaInst>(instruction).isStaticAlloca();
    default:
      const auto* call = llvm::dyn_cast<llvm::IntrinsicInst>(&instruction);
      return call == nullptr || isEmittableIntrinsic(*call, kind);
  }
}

}  // namespace

void linkRuntime(llvm::Module& module, TargetKind kind) {
  // The runtime's own functions may divide wide integers, hence another round.
  while (true) {
    lowerToRuntimeCalls(module);
    const auto undefined = undefinedFunctions(module, kind);
    if (undefined.empty()) return;
    auto runtime = openRuntime(module, kind);
    for (const llvm::Function* function : undefined) checkCalls(*function, *runtime);
    if (llvm::Linker::linkModules(module, std::move(runtime), llvm::Linker::LinkOnlyNeeded)) {
      throw Error("Kiln's runtime could not be linked into a kernel.");
    }
  }
}

void checkEmittable(const llvm::Module& module, TargetKind kind) {
  for (const llvm::Function& function : module) {
    for (const Instruction& instruction : llvm::instructions(function)) {
      if (!isEmittable(instruction, kind)) refuse(instruction, kind);
    }
  }
}

}  // namespace kiln
