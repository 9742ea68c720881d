#include "QueryEngine/Codegen/Structures/OrderedHash.h"

#include "QueryEngine/Codegen/Tuples/KeyLayout.h"

namespace kiln {
namespace {

/// Gives the counter that has the greatest of all rows' unsigned `number`.
size_t countGreatest(PipelineBuilder& kernel, const Value& number) {
  const size_t counter = kernel.addCounter();
  const Variable own = kernel.workerVariable(number.type());
  own.set(maximumUnsigned(own.get(), number));
  kernel.afterLoop([&kernel, counter, own] {
    kernel.worker().reduce(
        {own.get()}, [](size_t, const Value& a, const Value& b) { return maximumUnsigned(a, b); },
        [&](const std::vector<Value>& all) {
          atomicUpdate(AtomicOp::MaxUnsigned, kernel.counterAddress(counter),
                       all[0].toUnsigned(kI64), kernel.atomicScope());
        });
  });
  return counter;
}

}  // namespace

OrderedHash::OrderedHash(PipelineBuilder& kernel, const Value& key)
    : least_(kernel.builder().addSlot()),
      span_(kernel.builder().addSlot()),
      factor_(kernel.builder().addSlot()),
      // Even if all are there, their rows lie together, and a GPU's lanes walk them together.
      mostKeysInBucket_(kernel.builder().traits().branchesFreely ? 8 : 48) {
  kernel.pipeline().finish.emplace_back(
      [*this, most = countGreatest(kernel, key), complement = countGreatest(kernel, ~key),
       ones = UINT64_MAX >> (64 - key.type().bits)](Frame& frame, Counters counters) {
        frame[least_] = std::min(counters[complement] ^ ones, counters[most]);
        frame[span_] = counters[most] - frame[least_];
        return true;
      });
}

void OrderedHash::fit(Frame& frame, uint64_t buckets) const {
  frame[factor_] = frame[span_] / mostKeysInBucket_ < buckets ? UINT64_MAX / (frame[span_] + 1) : 0;
}

Value OrderedHash::of(PipelineBuilder& kernel, const Value& key) const {
  const Value factor = kernel.argument(factor_);
  const Value wide = key.toUnsigned(kI64);
  return select(factor == 0, mixBits(wide), (wide - kernel.argument(least_)) * factor);
}

}  // namespace kiln
