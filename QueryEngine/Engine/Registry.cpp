#include "QueryEngine/Engine/Registry.h"

#include <algorithm>

#include "Shared/Text.h"
#include "kiln/Error.h"

namespace kiln {

Definitions Registry::find(const std::set<std::string>& tables) const {
  const std::scoped_lock lock(mutex_);
  return findLocked(tables);
}

Definitions Registry::findLocked(const std::set<std::string>& tables) const {
  Definitions found{.functions = current_.functions};
  for (const std::string& name : tables) {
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

bool Registry::setTable(const std::string& name, NamedTable table) {
  Queries::Entries outdated;
  const std::scoped_lock lock(mutex_);
  swapTable(name, table, outdated);
  return table.table != nullptr;
}

bool Registry::replaceTable(const std::string& name, const NamedTable& expected, NamedTable table) {
  Queries::Entries outdated;
  const std::scoped_lock lock(mutex_);
  const auto entry = current_.tables.find(name);
  if (entry == current_.tables.end() || entry->second != expected) return false;
  swapTable(name, table, outdated);
  return true;
}

void Registry::swapTable(const std::string& name, NamedTable& table, Queries::Entries& outdated) {
  NamedTable& entry = current_.tables[name];
  std::swap(entry, table);
  if (!entry.table) current_.tables.erase(name);
  for (Queries* plan : plans_) {
    if (plan->tables_.contains(name)) outdated.splice(outdated.end(), plan->entries_);
  }
}

void Registry::setFunction(std::shared_ptr<const UserFunction> function) {
  Queries::Entries outdated;
  const std::scoped_lock lock(mutex_);
  const auto replaced = [&](const auto& known) { return known->name == function->name; };
  if (std::erase_if(current_.functions, replaced) != 0) {
    for (Queries* plan : plans_) outdated.splice(outdated.end(), plan->entries_);
  }
  current_.functions.push_back(std::move(function));
}

Registry::Queries::Queries(Registry& registry, std::set<std::string> tables)
    : registry_(registry), tables_(std::move(tables)) {
  const std::scoped_lock lock(registry_.mutex_);
  registry_.plans_.insert(this);
}

Registry::Queries::~Queries() {
  const std::scoped_lock lock(registry_.mutex_);
  registry_.plans_.erase(this);
}

Registry::Queries::Query Registry::Queries::find(std::span<const Scalar> values,
                                                 bool mayBeGeneric) {
  const std::scoped_lock lock(registry_.mutex_);
  const auto entry = std::ranges::find_if(entries_, [&](const auto& each) {
    return each.first ? std::ranges::equal(*each.first, values, sameScalar) : mayBeGeneric;
  });
  if (entry == entries_.end()) return nullptr;
  entries_.splice(entries_.begin(), entries_, entry);
  return entry->second;
}

void Registry::Queries::insert(Key key, Query query, const Definitions& compiledFrom) {
  constexpr size_t kMostEntries = 16;
  Entries evicted;
  const std::scoped_lock lock(registry_.mutex_);
  if (registry_.findLocked(tables_) != compiledFrom) return;
  entries_.emplace_front(std::move(key), std::move(query));
  if (entries_.size() > kMostEntries) evicted.splice(evicted.end(), entries_, --entries_.end());
}

}  // namespace kiln
