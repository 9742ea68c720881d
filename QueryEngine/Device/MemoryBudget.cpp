#include "QueryEngine/Device/MemoryBudget.h"

#include <algorithm>

#include "CudaMgr/Sizes.h"
#include "Shared/Text.h"
#include "kiln/Error.h"

namespace kiln {

class MemoryBudget::Charge {
 public:
  Charge(std::shared_ptr<MemoryBudget> budget, size_t bytes)
      : budget_(std::move(budget)), bytes_(bytes) {
    uint64_t current = budget_->current_;
    do {
      if (bytes > budget_->limit_ - current) {
        throw OutOfMemoryError(concat("Out of memory on ", budget_->deviceName_, ": ",
                                      formatBytes(bytes), " more needed, with ",
                                      formatBytes(current), " in use and a memory limit of ",
                                      formatBytes(budget_->limit_)));
      }
    } while (!budget_->current_.compare_exchange_weak(current, current + bytes));
  }
  Charge(const Charge&) = delete;
  Charge& operator=(const Charge&) = delete;
  ~Charge() { budget_->current_ -= bytes_; }

  std::shared_ptr<void> memory;

 private:
  std::shared_ptr<MemoryBudget> budget_;
  size_t bytes_;
};

MemoryBudget::MemoryBudget(std::string deviceName, uint64_t limitBytes)
    : deviceName_(std::move(deviceName)),
      limit_(std::min<uint64_t>(limitBytes, device::kLargestBytes)) {}

DeviceMemory MemoryBudget::charge(size_t bytes, FunctionRef<std::shared_ptr<void>()> allocate) {
  const auto charge = std::make_shared<Charge>(shared_from_this(), bytes);
  charge->memory = allocate();
  const uint64_t current = current_;
  for (uint64_t peak = peak_; peak < current && !peak_.compare_exchange_weak(peak, current);) {
  }
  return {std::shared_ptr<void>(charge, charge->memory.get()), bytes};
}

}  // namespace kiln
