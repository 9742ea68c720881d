#include "QueryEngine/Target/RowQueue.h"

namespace kiln {

RowQueue::RowQueue(const Value& memory)
    : emit_(memory.emitter()),
      warp_(emit_),
      memory_(memory),
      size_(emit_.variable(emit_.constant(kI32, 0))) {}

void RowQueue::pushEach(const Value& first, const Value& mask) const {
  const Value own = countOnes(mask);
  const Value end = size() + warp_.runningSum(own);
  const Variable next = emit_.variable(end - own);
  const Variable rest = emit_.variable(mask);
  emit_.whileLoop([&] { return rest.get() != 0; },
                  [&] {
                    emit_.store(memory_ + next.get() * sizeof(uint32_t),
                                first + countTrailingZeros(rest.get()));
                    next.set(next.get() + 1);
                    rest.set(rest.get() & (rest.get() - 1));
                  });
  size_.set(warp_.from(emit_.constant(kI32, Warp::kLanes - 1), end));
  warp_.synchronize();
}

void RowQueue::pushIf(const Bool& condition, const Value& entry) const {
  const Value lanes = warp_.where(condition);
  const Value slot = size() + countOnes(lanes & warp_.special("lanemask.lt"));
  emit_.ifThen(condition, [&] { emit_.store(memory_ + slot * sizeof(uint32_t), entry); });
  size_.set(size() + countOnes(lanes));
  warp_.synchronize();
}

void RowQueue::pop(FunctionRef<void(const Value&, const Value&)> take) const {
  const Value slot = size() - Warp::kLanes + warp_.lane();
  size_.set(maximum(size() - Warp::kLanes, 0));
  emit_.ifThen(slot >= 0, [&] {
    const Value address = memory_ + slot * sizeof(uint32_t);
    take(emit_.load(kI32, address), address);
  });
  warp_.synchronize();
}

}  // namespace kiln
