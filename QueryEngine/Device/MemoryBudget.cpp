#include "QueryEngine/Device/MemoryBudget.h"

#include <algorithm>

#include "CudaMgr/Sizes.h"
#include "Shared/Text.h"
#include "kiln/Error.h"

namespace kiln {

void Evictable::touch() const {
  static std::atomic<uint64_t> clock{0};
  lastUse_ = ++clock;
}

/// Gives back bytes that were taken.
class MemoryBudget::Charge {
 public:
  Charge(std::shared_ptr<MemoryBudget> budget, uint64_t bytes,
         std::shared_ptr<WorkingMemory> account)
      : budget_(std::move(budget)), bytes_(bytes), account_(std::move(account)) {
    if (account_) account_->current += bytes_;
  }
  Charge(const Charge&) = delete;
  Charge& operator=(const Charge&) = delete;
  ~Charge() {
    memory.reset();
    budget_->current_ -= bytes_;
    if (account_) account_->current -= bytes_;
  }

  std::shared_ptr<void> memory;

 private:
  std::shared_ptr<MemoryBudget> budget_;
  uint64_t bytes_;
  std::shared_ptr<WorkingMemory> account_;
};

MemoryBudget::MemoryBudget(std::string deviceName, uint64_t limitBytes)
    : deviceName_(std::move(deviceName)),
      firstLimit_(std::min<uint64_t>(limitBytes, device::kLargestBytes)),
      limit_(firstLimit_),
      admission_(firstLimit_) {}

void MemoryBudget::lowerLimit(uint64_t bytes) {
  const std::scoped_lock lock(evicting_);
  limit_ = std::min(bytes, firstLimit_);
  admission_.setLimit(limit_);
  while (current_ > limit_ && evictOldest()) {
  }
}

DeviceMemory MemoryBudget::charge(size_t bytes, FunctionRef<std::shared_ptr<void>()> allocate,
                                  const std::shared_ptr<WorkingMemory>& account) {
  const uint64_t padded = chargeFor(std::min(bytes, device::kLargestBytes));
  if (account) account->peak = std::max(account->peak, account->current + padded);
  while (!tryTake(padded)) {
    // One thread at a time, so that none gives up while another is about to free enough.
    const std::scoped_lock lock(evicting_);
    if (current_ + padded <= limit_ || (padded <= limit_ && evictOldest())) continue;
    throw OutOfMemoryError(concat("Out of memory on ", deviceName_, ": ", formatBytes(bytes),
                                  " more needed, with ", formatBytes(current_),
                                  " in use and a memory limit of ", formatBytes(limit_)));
  }

  const auto charge = std::make_shared<Charge>(shared_from_this(), padded, account);
  for (bool allocated = false; !allocated;) {
    try {
      charge->memory = allocate();
      allocated = true;
    } catch (const OutOfMemoryError&) {  // Another program has what the limit counted on.
      const std::scoped_lock lock(evicting_);
      if (!evictOldest()) throw;
    }
  }
  const uint64_t current = current_;
  for (uint64_t peak = peak_; peak < current && !peak_.compare_exchange_weak(peak, current);) {
  }
  return {std::shared_ptr<void>(charge, charge->memory.get()), bytes};
}

bool MemoryBudget::tryTake(uint64_t bytes) {
  for (uint64_t current = current_; current + bytes <= limit_;) {
    if (current_.compare_exchange_weak(current, current + bytes)) return true;
  }
  return false;
}

void MemoryBudget::track(const std::shared_ptr<Evictable>& evictable) {
  evictable->touch();
  const std::scoped_lock lock(trackedMutex_);
  if (tracked_.size() == tracked_.capacity()) {
    std::erase_if(tracked_, [](const auto& each) { return each.expired(); });
  }
  tracked_.push_back(evictable);
}

bool MemoryBudget::evictOldest() {
  std::vector<std::pair<uint64_t, std::shared_ptr<Evictable>>> byAge;
  {
    const std::scoped_lock lock(trackedMutex_);
    for (const auto& each : tracked_) {
      if (const auto alive = each.lock()) byAge.emplace_back(alive->lastUse(), alive);
    }
  }
  std::ranges::sort(byAge, {}, [](const auto& each) { return each.first; });
  return std::ranges::any_of(byAge, [](const auto& each) { return each.second->evict(); });
}

}  // namespace kiln
