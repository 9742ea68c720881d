#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <unordered_map>

#include "QueryEngine/Execution/Engine.h"

namespace kiln {

/// A query that is ready to run, and what its results say about themselves.
struct ReadyQuery {
  std::shared_ptr<const PreparedQuery> query;
  std::string timeZone;
  std::string notice;
  std::function<bool()> isCurrent;
};

/// The prepared queries that were used last, by their SQL text. Thread-safe.
class PlanCache {
 public:
  /// Null if there is none that is current.
  std::shared_ptr<const ReadyQuery> find(std::string_view sql);

  void insert(std::string_view sql, std::shared_ptr<const ReadyQuery> query);
  void clear();

 private:
  struct Entry {
    std::string sql;
    std::shared_ptr<const ReadyQuery> query;
  };
  using Entries = std::list<std::shared_ptr<const Entry>>;

  void evict(Entries::iterator entry, Entries& evicted);

  std::mutex mutex_;
  Entries entries_;  ///< The most recently used first.
  std::unordered_map<std::string_view, Entries::iterator> bySql_;
  size_t sqlBytes_ = 0;
};

}  // namespace kiln
