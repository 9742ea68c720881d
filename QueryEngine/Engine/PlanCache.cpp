#include "QueryEngine/Engine/PlanCache.h"

namespace kiln {
namespace {

constexpr size_t kMaxEntries = 256;
constexpr size_t kMaxSqlBytes = size_t{16} << 20;

}  // namespace

std::shared_ptr<const ReadyQuery> PlanCache::find(std::string_view sql) {
  std::shared_ptr<const Entry> entry;
  {
    const std::scoped_lock lock(mutex_);
    const auto found = bySql_.find(sql);
    if (found == bySql_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found->second);
    entry = entries_.front();
  }
  return entry->query->isCurrent() ? entry->query : nullptr;
}

void PlanCache::insert(std::string_view sql, std::shared_ptr<const ReadyQuery> query) {
  auto entry = std::make_shared<Entry>(Entry{std::string(sql), std::move(query)});
  Entries evicted;  // Freeing a query may wait for the device, so it happens outside the lock.
  const std::scoped_lock lock(mutex_);
  if (const auto old = bySql_.find(sql); old != bySql_.end()) evict(old->second, evicted);
  entries_.push_front(entry);
  bySql_.emplace(entry->sql, entries_.begin());
  sqlBytes_ += sql.size();
  while (entries_.size() > kMaxEntries || sqlBytes_ > kMaxSqlBytes) {
    evict(std::prev(entries_.end()), evicted);
  }
}

void PlanCache::clear() {
  Entries evicted;
  const std::scoped_lock lock(mutex_);
  while (!entries_.empty()) evict(entries_.begin(), evicted);
}

void PlanCache::evict(Entries::iterator entry, Entries& evicted) {
  bySql_.erase((*entry)->sql);
  sqlBytes_ -= (*entry)->sql.size();
  evicted.splice(evicted.end(), entries_, entry);
}

}  // namespace kiln
