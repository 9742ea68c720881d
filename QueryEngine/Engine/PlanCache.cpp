#include "QueryEngine/Engine/PlanCache.h"

namespace kiln {

PlanCache::PlanCache(Registry& registry, size_t capacity,
                     std::optional<std::set<std::string>> tables)
    : registry_(registry), capacity_(capacity), tables_(std::move(tables)) {
  const std::scoped_lock lock(registry_.mutex_);
  registry_.caches_.insert(this);
}

PlanCache::~PlanCache() {
  const std::scoped_lock lock(registry_.mutex_);
  registry_.caches_.erase(this);
}

ReadyQueryPtr PlanCache::find(std::string_view key) {
  std::unique_lock lock(registry_.mutex_);
  const auto found = byKey_.find(key);
  if (found == byKey_.end()) return nullptr;
  entries_.splice(entries_.begin(), entries_, found->second);
  ReadyQueryPtr query = entries_.front().query;
  lock.unlock();
  return query->isCurrent() ? query : nullptr;
}

void PlanCache::insert(std::string key, ReadyQueryPtr query, uint64_t generation) {
  constexpr size_t kMostKeyBytes = size_t{16} << 20;
  Entries evicted;
  const std::scoped_lock lock(registry_.mutex_);
  if (generation != generation_) return;
  if (const auto old = byKey_.find(key); old != byKey_.end()) evict(old->second, evicted);
  keyBytes_ += key.size();
  entries_.push_front({std::move(key), std::move(query)});
  byKey_.emplace(entries_.front().key, entries_.begin());
  while (entries_.size() > capacity_ || keyBytes_ > kMostKeyBytes) {
    evict(std::prev(entries_.end()), evicted);
  }
}

void PlanCache::clear() {
  Entries evicted;
  const std::scoped_lock lock(registry_.mutex_);
  outdate(evicted);
}

void PlanCache::evict(Entries::iterator entry, Entries& evicted) {
  byKey_.erase(entry->key);
  keyBytes_ -= entry->key.size();
  evicted.splice(evicted.end(), entries_, entry);
}

void PlanCache::outdate(Entries& evicted) {
  ++generation_;
  while (!entries_.empty()) evict(entries_.begin(), evicted);
}

}  // namespace kiln
