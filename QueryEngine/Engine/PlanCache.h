#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <unordered_map>

#include "QueryEngine/Execution/Engine.h"
#include "QueryEngine/Readers/FileWatch.h"

namespace kiln {

/// The prepared queries that were used last, by their SQL text. Thread-safe.
class PlanCache {
 public:
  /// Null if there is none, or if one of its files changed.
  std::shared_ptr<const PreparedQuery> find(std::string_view sql);

  void insert(std::string_view sql, std::shared_ptr<const PreparedQuery> query, FileWatch files);
  void clear();

 private:
  struct Entry {
    std::string sql;
    std::shared_ptr<const PreparedQuery> query;
    FileWatch files;
  };
  using Entries = std::list<std::shared_ptr<const Entry>>;

  void evict(Entries::iterator entry, Entries& evicted);

  std::mutex mutex_;
  Entries entries_;  ///< The most recently used first.
  std::unordered_map<std::string_view, Entries::iterator> bySql_;
  size_t sqlBytes_ = 0;
};

}  // namespace kiln
