#pragma once

#include <list>
#include <optional>
#include <string_view>
#include <unordered_map>

#include "QueryEngine/Engine/DeviceGroup.h"
#include "QueryEngine/Engine/Registry.h"

namespace kiln {

/// A query that is ready to run, and what its results say about themselves.
struct ReadyQuery {
  std::shared_ptr<const PreparedQuery> query;
  std::shared_ptr<DeviceGroup> devices;
  double loadMs = 0;
  std::string timeZone = "UTC";
  std::string notice;
  std::function<bool()> inputsAreCurrent;  ///< Those that are not the registry's, if any.

  bool isCurrent() const {
    return !devices->isRetired && (!inputsAreCurrent || inputsAreCurrent());
  }
};

using ReadyQueryPtr = std::shared_ptr<const ReadyQuery>;

/// The queries that a session, or a prepared plan, used last. Thread-safe.
class PlanCache {
 public:
  /// @param tables  Those of the registry that its queries read, if that is known.
  PlanCache(Registry& registry, size_t capacity, std::optional<std::set<std::string>> tables = {});
  PlanCache(const PlanCache&) = delete;
  PlanCache& operator=(const PlanCache&) = delete;
  ~PlanCache();

  /// Null if there is none that is current.
  ReadyQueryPtr find(std::string_view key);

  /// Take it before looking anything up in the registry.
  uint64_t generation() const { return generation_; }
  /// Keeps the query, unless what it was compiled from has changed since that generation.
  void insert(std::string key, ReadyQueryPtr query, uint64_t generation);
  void clear();

 private:
  friend class Registry;
  struct Entry {
    std::string key;
    ReadyQueryPtr query;
  };
  using Entries = std::list<Entry>;

  // The callers of these two hold the registry's mutex.
  void evict(Entries::iterator entry, Entries& evicted);
  void outdate(Entries& evicted);

  Registry& registry_;
  const size_t capacity_;
  const std::optional<std::set<std::string>> tables_;
  std::atomic<uint64_t> generation_ = 0;
  Entries entries_;  ///< The most recently used first.
  std::unordered_map<std::string_view, Entries::iterator> byKey_;
  size_t keyBytes_ = 0;
};

}  // namespace kiln
