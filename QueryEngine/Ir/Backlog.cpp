#include "QueryEngine/Ir/Backlog.h"

#include <llvm/ADT/SetVector.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/Module.h>

#include <algorithm>

#include "Shared/Log.h"

// The body is emitted in place, inside a loop over the visits, and that loop then moves to a
// function of its own. So it exists once, however many places call it.

namespace kiln {
namespace {

constexpr size_t kMostVisits = 512;
constexpr int kRunsAhead = 32;
constexpr size_t kMostNotedBytes = 16384;

bool isInEntry(const llvm::Value* value) {
  const auto* instruction = llvm::dyn_cast<llvm::Instruction>(value);
  return instruction == nullptr || instruction->getParent()->isEntryBlock();
}

/// With the type and alignment of `variable`.
void copyAs(llvm::IRBuilderBase& builder, llvm::Value* variable, llvm::Value* from,
            llvm::Value* to) {
  const auto& like = llvm::cast<llvm::AllocaInst>(*variable);
  builder.CreateAlignedStore(
      builder.CreateAlignedLoad(like.getAllocatedType(), from, like.getAlign()), to,
      like.getAlign());
}

}  // namespace

/// Neighbouring blocks, which are entered at the first and left from the last.
struct Backlog::Region {
  Region(llvm::BasicBlock* first, llvm::BasicBlock* last) {
    for (llvm::BasicBlock* block = first; block != last; block = block->getNextNode()) {
      blocks.insert(block);
    }
    blocks.insert(last);
  }

  bool holds(const llvm::Value* value) const {
    const auto* instruction = llvm::dyn_cast<llvm::Instruction>(value);
    return instruction != nullptr && blocks.contains(instruction->getParent());
  }

  /// What it uses and does not make.
  std::vector<llvm::Value*> inputs() const {
    llvm::SetVector<llvm::Value*> values;
    for (llvm::BasicBlock* block : blocks) {
      for (llvm::Instruction& instruction : *block) {
        for (llvm::Value* operand : instruction.operands()) {
          if (llvm::isa<llvm::Instruction, llvm::Argument>(operand) && !holds(operand)) {
            values.insert(operand);
          } else if (auto* target = llvm::dyn_cast<llvm::BasicBlock>(operand)) {
            KILN_CHECK(blocks.contains(target));
          }
        }
      }
    }
    return {values.begin(), values.end()};
  }

  void replace(llvm::Value* value, llvm::Value* with) const {
    value->replaceUsesWithIf(with, [&](const llvm::Use& use) { return holds(use.getUser()); });
  }

  llvm::SetVector<llvm::BasicBlock*> blocks;
};

Backlog::Backlog(const Value& place, FunctionRef<void(const Value&)> prefetch, Emitter::Body body)
    : emit_(&place.emitter()) {
  Emitter& emit = *emit_;
  const Variable count = emit.variable(kI64);
  emit.at(emit.entry(), [&] { count.set(0); });
  const Value visits = count.get();
  const Value places = emit.stackBytes(kMostVisits * sizeof(uint64_t));
  emit.store(emit.element(places, kI64, visits), place);
  emit.ifThen(visits < kRunsAhead, [&] { prefetch(place); });
  const Anchor visit = emit.anchor();

  const Anchor first = emit.anchor();
  Anchor run;
  Value index;
  emit.forRange(
      emit.constant(kI64, 0), count.get(), 1,
      [&](const Value& each) {
        index = each;
        run = emit.anchor();
        const Value ahead = minimum(each + kRunsAhead, count.get() - 1);
        prefetch(emit.load(kI64, emit.element(places, kI64, ahead)));
        body();
      },
      Unroll::Never);
  count.set(0);
  const Anchor last = emit.anchor();

  llvm::IRBuilderBase& builder = emit.builder();
  visit.block->getTerminator()->setSuccessor(0, builder.GetInsertBlock());
  last.block->getTerminator()->eraseFromParent();
  llvm::IRBuilder<>(last.block).CreateRetVoid();
  const Region region(first.block, last.block);
  const size_t room = noteValues(region, visit, visits, run, index);
  lendVariables(region);
  moveToFunction(region);

  count.set(visits + 1);
  emit.ifRarely(visits + 1 == room, [&] { workOff(); });
}

size_t Backlog::noteValues(const Region& region, Anchor visit, const Value& visits, Anchor run,
                           const Value& index) {
  std::vector<llvm::Value*> values = region.inputs();
  std::erase_if(values, isInEntry);
  const auto bytesOf = [&](llvm::Value* value) {
    const IrType type = Value(*emit_, value).type();
    return std::max(type.bytes() * type.lanes, 1);
  };
  size_t bytes = 1;
  for (llvm::Value* value : values) bytes += bytesOf(value);
  const size_t room = std::clamp<size_t>(kMostNotedBytes / bytes, 1, kMostVisits);

  for (llvm::Value* raw : values) {
    const Value value(*emit_, raw);
    const Value array = emit_->stackBytes(room * bytesOf(raw));
    emit_->at(visit, [&] { emit_->store(array + visits * bytesOf(raw), value); });
    const llvm::IRBuilderBase::InsertPointGuard restore(emit_->builder());
    emit_->builder().SetInsertPoint(run.block, run.block->begin());
    region.replace(raw, emit_->load(value.type(), array + index * bytesOf(raw)).raw());
  }
  return room;
}

/// Each side works on a copy of its own, which can stay in a register.
void Backlog::lendVariables(const Region& region) {
  llvm::IRBuilder<> start(region.blocks.front(), region.blocks.front()->begin());
  llvm::IRBuilder<> end(region.blocks.back()->getTerminator());
  for (llvm::Value* input : region.inputs()) {
    auto* variable = llvm::dyn_cast<llvm::AllocaInst>(input);
    if (variable == nullptr || variable->getAllocatedType()->isArrayTy()) continue;
    llvm::Instruction* own = start.Insert(variable->clone());
    region.replace(variable, own);
    if (variable->use_empty()) continue;
    KILN_CHECK(std::ranges::any_of(variable->users(), isInEntry));
    llvm::Type* type = variable->getAllocatedType();
    llvm::Value* box = emit_->stackBytes(type->getPrimitiveSizeInBits() / 8 + 8).raw();
    copyAs(start, variable, box, own);
    copyAs(end, variable, own, box);
    loans_.push_back({variable, box});
  }
}

void Backlog::moveToFunction(const Region& region) {
  arguments_ = region.inputs();
  std::vector<llvm::Type*> types;
  types.reserve(arguments_.size());
  for (const llvm::Value* argument : arguments_) types.push_back(argument->getType());
  function_ =
      llvm::Function::Create(llvm::FunctionType::get(emit_->llvmType(kVoid), types, false),
                             llvm::Function::InternalLinkage, "backlog", *emit_->ir().module);
  function_->addFnAttr(llvm::Attribute::NoInline);
  function_->setDoesNotThrow();
  for (llvm::Argument& parameter : function_->args()) {
    region.replace(arguments_[parameter.getArgNo()], &parameter);
  }
  llvm::BasicBlock* first = region.blocks.front();
  function_->splice(function_->end(), first->getParent(), first->getIterator(),
                    std::next(region.blocks.back()->getIterator()));
}

void Backlog::workOff() const {
  llvm::IRBuilderBase& builder = emit_->builder();
  for (const auto& [variable, box] : loans_) copyAs(builder, variable, variable, box);
  builder.CreateCall(function_, arguments_);
  for (const auto& [variable, box] : loans_) copyAs(builder, variable, box, variable);
}

}  // namespace kiln
