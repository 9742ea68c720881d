#include "QueryEngine/Codegen/Structures/Bitmap.h"

namespace kiln {
namespace {

Value wordOf(const Value& index) { return shiftRightUnsigned(index, 5); }

}  // namespace

Value bitInWord(const Value& index) {
  return index.emitter().constant(kI32.vector(index.type().lanes), 1)
         << (index.toUnsigned(kI32) & 31);
}

Bitmap::Bitmap(PipelineBuilder& writer, std::function<uint64_t(Frame&)> words)
    : words_(writer.builder().addSlot()) {
  writer.writablePointer(words_);
  writer.pipeline().start.emplace_back([slot = words_, words = std::move(words)](Frame& frame) {
    frame.allocateZeroed(slot, words(frame) * sizeof(uint32_t));
  });
}

Bitmap::Bitmap(PipelineBuilder& writer, uint64_t bits)
    : Bitmap(writer, [bits](Frame&) { return bits / 32 + 1; }) {}

Value Bitmap::address(PipelineBuilder& kernel, const Value& word) const {
  return kernel.emitter().element(near_ ? near_->get() : kernel.pointer(words_), kI32, word);
}

Bitmap Bitmap::nearTo(PipelineBuilder& kernel, uint64_t bits) const {
  Bitmap copy = *this;
  copy.near_ = kernel.worker().nearCopy(kernel.pointer(words_), (bits + 7) / 8);
  return copy;
}

Value Bitmap::loadWord(PipelineBuilder& kernel, const Value& word) const {
  if (word.type().lanes > 1) return gatherLanes(kI32, kernel.pointer(words_), word);
  return kernel.writes(words_)
             ? atomicLoad(kI32, address(kernel, word), Ordering::Relaxed, kernel.atomicScope())
             : kernel.emitter().loadInvariant(kI32, address(kernel, word));
}

void Bitmap::setInWord(PipelineBuilder& kernel, const Value& word, const Value& mask) const {
  // Repeated keys only read, and so leave the cache line shared.
  kernel.emitter().ifThen((loadWord(kernel, word) & mask) != mask, [&] {
    atomicUpdate(AtomicOp::Or, address(kernel, word), mask, kernel.atomicScope());
  });
}

void Bitmap::set(PipelineBuilder& kernel, const Value& index, bool sorted) const {
  if (!sorted) {
    setInWord(kernel, wordOf(index), bitInWord(index));
    return;
  }
  if (!kernel.worker().visitsNeighbours()) {
    atomicUpdate(AtomicOp::Or, address(kernel, wordOf(index)), bitInWord(index),
                 kernel.atomicScope());
    return;
  }
  const Variable word = kernel.workerVariable(index.type());
  const Variable mask = kernel.workerVariable(kI32);
  const auto flush = [bitmap = *this, &kernel, word, mask] {
    atomicUpdate(AtomicOp::Or, bitmap.address(kernel, word.get()), mask.get(),
                 kernel.atomicScope());
  };
  kernel.emitter().ifThen(wordOf(index) != word.get(), [&] {
    flush();
    word.set(wordOf(index));
    mask.set(0);
  });
  mask.set(mask.get() | bitInWord(index));
  kernel.afterLoop(flush);
}

Bool Bitmap::claim(PipelineBuilder& kernel, const Value& index) const {
  Emitter& emit = kernel.emitter();
  const Value bit = bitInWord(index);
  const Variable before = emit.variable(loadWord(kernel, wordOf(index)));
  emit.ifThen((before.get() & bit) == 0, [&] {
    before.set(
        atomicUpdate(AtomicOp::Or, address(kernel, wordOf(index)), bit, kernel.atomicScope()));
  });
  return (before.get() & bit) == 0;
}

Bool Bitmap::test(PipelineBuilder& kernel, const Value& index) const {
  const Value word = loadWord(kernel, wordOf(index));
  return Bool(bitsFrom(word, word, index.toUnsigned(kI32)).to(kI1));
}

}  // namespace kiln
