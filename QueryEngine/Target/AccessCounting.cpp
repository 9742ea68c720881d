#include "QueryEngine/Target/AccessCounting.h"

#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/IntrinsicsNVPTX.h>
#include <llvm/IR/Module.h>
#include <llvm/Transforms/Utils/Cloning.h>
#include <llvm/Transforms/Utils/PromoteMemToReg.h>

#include <array>
#include <map>
#include <optional>

#include "QueryEngine/Ir/Machine.h"
#include "Shared/Log.h"

namespace kiln {
namespace {

class AccessCounter {
 public:
  AccessCounter(llvm::Function& body, size_t firstWord, size_t words, bool onGpu)
      : body_(body),
        builder_(body.getContext()),
        firstWord_(firstWord),
        words_(words),
        onGpu_(onGpu) {}

  CountedArrays run() {
    inlineBacklogs();
    promoteVariables();
    std::vector<llvm::Instruction*> instructions;
    for (llvm::Instruction& instruction : llvm::instructions(body_)) {
      instructions.push_back(&instruction);
    }
    for (llvm::Instruction* instruction : instructions) visit(*instruction);
    for (llvm::Instruction* instruction : instructions) {
      if (llvm::isa<llvm::ReturnInst>(instruction) && !arrays_.empty()) deliver(*instruction);
    }
    return {arrays_.size(), lineBytes()};
  }

 private:
  /// A worker's variables for one array: the fields of `ArrayUse`, and then its last lines.
  enum Field : uint8_t { kLines, kAtomicLines, kLast, kFirst, kPrevious, kPreviousAtomic, kFields };
  using Variables = std::array<llvm::Value*, kFields>;

  unsigned lineBytes() const { return onGpu_ ? 32 : 64; }

  void inlineBacklogs() {
    for (llvm::Function& function : *body_.getParent()) {
      if (function.isDeclaration() || !function.hasFnAttribute(llvm::Attribute::NoInline)) continue;
      while (!function.use_empty()) {
        llvm::InlineFunctionInfo unused;
        auto& call = llvm::cast<llvm::CallBase>(*function.user_back());
        KILN_CHECK(llvm::InlineFunction(call, unused).isSuccess());
      }
    }
  }

  /// So that an address which passes through a variable can be traced.
  void promoteVariables() {
    std::vector<llvm::AllocaInst*> variables;
    for (llvm::Instruction& instruction : body_.getEntryBlock()) {
      auto* variable = llvm::dyn_cast<llvm::AllocaInst>(&instruction);
      if (variable != nullptr && llvm::isAllocaPromotable(variable)) variables.push_back(variable);
    }
    llvm::DominatorTree dominators(body_);
    llvm::PromoteMemToReg(variables, dominators);
  }

  /// The argument word that `address` is derived from.
  std::optional<size_t> wordOf(const llvm::Value* address) const {
    const auto* cast =
        llvm::dyn_cast<llvm::IntToPtrInst>(llvm::getUnderlyingObjectAggressive(address));
    const auto* load =
        cast == nullptr ? nullptr : llvm::dyn_cast<llvm::LoadInst>(cast->getOperand(0));
    if (load == nullptr) return std::nullopt;
    llvm::APInt offset(64, 0);
    const llvm::Value* base = load->getPointerOperand()->stripAndAccumulateConstantOffsets(
        body_.getDataLayout(), offset, true);
    const size_t word = offset.getZExtValue() / sizeof(uint64_t);
    return base == body_.getArg(0) && word >= firstWord_ ? std::optional(word) : std::nullopt;
  }

  void visit(llvm::Instruction& instruction) {
    if (instruction.hasMetadata(kBesideAnother)) return;
    builder_.SetInsertPoint(&instruction);
    if (llvm::Value* address = llvm::getLoadStorePointerOperand(&instruction)) {
      const uint64_t bytes =
          body_.getDataLayout().getTypeStoreSize(llvm::getLoadStoreType(&instruction));
      count(address, builder_.getInt64(std::max<uint64_t>(bytes / lineBytes(), 1)), false);
    } else if (llvm::isa<llvm::AtomicRMWInst, llvm::AtomicCmpXchgInst>(instruction)) {
      count(instruction.getOperand(0), builder_.getInt64(1), true);
    } else if (auto* copy = llvm::dyn_cast<llvm::MemCpyInst>(&instruction)) {
      llvm::Value* bytes = builder_.CreateZExt(copy->getLength(), builder_.getInt64Ty());
      count(copy->getRawDest(), builder_.CreateUDiv(bytes, builder_.getInt64(lineBytes())), false);
    } else if (auto* call = llvm::dyn_cast<llvm::CallInst>(&instruction)) {
      if (llvm::isa<llvm::IntrinsicInst>(call) || call->isInlineAsm()) return;  // Prefetches.
      for (llvm::Value* argument : call->args()) {
        if (argument->getType()->isPointerTy()) count(argument, builder_.getInt64(1), false);
      }
    }
  }

  void count(llvm::Value* address, llvm::Value* lines, bool atomic) {
    const std::optional<size_t> word = wordOf(address);
    if (!word) return;
    const Variables& variables = variablesOf(*word);
    const auto get = [&](Field field) {
      return builder_.CreateLoad(builder_.getInt64Ty(), variables[field]);
    };
    const auto raise = [&](Field field, llvm::Value* value) {
      builder_.CreateStore(builder_.CreateBinaryIntrinsic(llvm::Intrinsic::umax, get(field), value),
                           variables[field]);
    };
    llvm::Value* line = builder_.CreateUDiv(builder_.CreatePtrToInt(address, builder_.getInt64Ty()),
                                            builder_.getInt64(lineBytes()));
    llvm::Value* leads = leadsItsLine(line);
    const auto add = [&](Field total, Field previous) {
      llvm::Value* isNew = builder_.CreateAnd(leads, builder_.CreateICmpNE(line, get(previous)));
      llvm::Value* more = builder_.CreateSelect(isNew, lines, builder_.getInt64(0));
      builder_.CreateStore(builder_.CreateAdd(get(total), more), variables[total]);
      builder_.CreateStore(line, variables[previous]);
    };
    add(kLines, kPrevious);
    if (atomic) add(kAtomicLines, kPreviousAtomic);
    raise(kLast, builder_.CreateAdd(line, builder_.CreateSub(lines, builder_.getInt64(1))));
    raise(kFirst, builder_.CreateNot(line));
  }

  /// Whether no lower lane of the warp visits the same line now.
  llvm::Value* leadsItsLine(llvm::Value* line) {
    if (!onGpu_) return builder_.getTrue();
    llvm::Value* active = builder_.CreateIntrinsic(llvm::Intrinsic::nvvm_activemask, {});
    llvm::Value* peers =
        builder_.CreateIntrinsic(llvm::Intrinsic::nvvm_match_any_sync_i64, {active, line});
    llvm::Value* lower =
        builder_.CreateIntrinsic(llvm::Intrinsic::nvvm_read_ptx_sreg_lanemask_lt, {});
    return builder_.CreateIsNull(builder_.CreateAnd(peers, lower));
  }

  const Variables& variablesOf(size_t word) {
    const auto [entry, isNew] = arrays_.try_emplace(word);
    if (!isNew) return entry->second;
    llvm::IRBuilder<> atEntry(&body_.getEntryBlock(), body_.getEntryBlock().begin());
    for (llvm::Value*& variable : entry->second) {
      variable = atEntry.CreateAlloca(atEntry.getInt64Ty());
      atEntry.CreateStore(atEntry.getInt64(0), variable);
    }
    return entry->second;
  }

  /// Adds the worker's counts to those of the launch.
  void deliver(llvm::Instruction& exit) {
    const auto pointerAt = [&](llvm::Value* base, size_t offset) {
      return builder_.CreatePtrAdd(base, builder_.getInt64(offset));
    };
    builder_.SetInsertPoint(&exit);
    llvm::Value* uses = builder_.CreateLoad(builder_.getPtrTy(),
                                            pointerAt(body_.getArg(0), words_ * sizeof(uint64_t)));
    for (size_t position = 0; const auto& [word, variables] : arrays_) {
      for (const Field field : {kLines, kAtomicLines, kLast, kFirst}) {
        builder_.CreateAtomicRMW(
            field < kLast ? llvm::AtomicRMWInst::Add : llvm::AtomicRMWInst::UMax,
            pointerAt(uses, position * sizeof(ArrayUse) + field * sizeof(uint64_t)),
            builder_.CreateLoad(builder_.getInt64Ty(), variables[field]), llvm::Align(8),
            llvm::AtomicOrdering::Monotonic);
      }
      ++position;
    }
  }

  llvm::Function& body_;
  llvm::IRBuilder<> builder_;
  size_t firstWord_;
  size_t words_;
  bool onGpu_;
  std::map<size_t, Variables> arrays_;
};

}  // namespace

CountedArrays countAccesses(IrModule& ir, size_t firstWord, size_t words) {
  llvm::Function& entry = *ir.module->getFunction(ir.entry);
  const bool onGpu = entry.hasParamAttribute(0, llvm::Attribute::ByVal);
  if (onGpu) {
    auto* longer = llvm::ArrayType::get(llvm::Type::getInt64Ty(*ir.context), words + 1);
    entry.removeParamAttr(0, llvm::Attribute::ByVal);
    entry.addParamAttr(0, llvm::Attribute::getWithByValType(*ir.context, longer));
  }
  llvm::Function& body = *llvm::cast<llvm::CallInst>(entry.front().front()).getCalledFunction();
  return AccessCounter(body, firstWord, words, onGpu).run();
}

}  // namespace kiln
