#include "QueryEngine/Engine/Registry.h"

#include "QueryEngine/Engine/PlanCache.h"
#include "Shared/Text.h"
#include "kiln/Error.h"

// Freeing a query may wait for the device, so those that are `outdated` go after the lock.

namespace kiln {

Definitions Registry::find(const std::set<std::string>* tables) const {
  const std::scoped_lock lock(mutex_);
  if (tables == nullptr) return current_;
  Definitions found{.functions = current_.functions};
  for (const std::string& name : *tables) {
    const auto entry = current_.tables.find(name);
    if (entry != current_.tables.end()) found.tables.insert(*entry);
  }
  return found;
}

NamedTable Registry::require(std::string_view table) const {
  const std::scoped_lock lock(mutex_);
  const auto entry = current_.tables.find(table);
  if (entry == current_.tables.end()) throw InputError(concat("There is no table \"", table, '"'));
  return entry->second;
}

bool Registry::setTable(const std::string& name, NamedTable table, const Table* expected) {
  PlanCache::Entries outdated;
  const std::scoped_lock lock(mutex_);
  NamedTable& entry = current_.tables[name];
  const bool swaps = expected == nullptr || entry.table.get() == expected;
  if (swaps) std::swap(entry, table);
  if (!entry.table) current_.tables.erase(name);
  ++version_;
  for (PlanCache* cache : caches_) {
    if (!cache->tables_ || cache->tables_->contains(name)) cache->outdate(outdated);
  }
  return swaps && table.table != nullptr;
}

void Registry::setFunction(std::shared_ptr<const UserFunction> function) {
  PlanCache::Entries outdated;
  const std::scoped_lock lock(mutex_);
  const auto replaced = [&](const auto& known) { return known->name == function->name; };
  if (std::erase_if(current_.functions, replaced) != 0) {
    for (PlanCache* cache : caches_) cache->outdate(outdated);
  }
  current_.functions.push_back(std::move(function));
}

void Registry::dropOutdatedQueries() {
  PlanCache::Entries outdated;
  const std::scoped_lock lock(mutex_);
  for (PlanCache* cache : caches_) {
    for (auto entry = cache->entries_.begin(); entry != cache->entries_.end();) {
      if (const auto each = entry++; !each->query->isCurrent()) cache->evict(each, outdated);
    }
  }
}

}  // namespace kiln
