#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <set>

#include "QueryEngine/Execution/PreparedQuery.h"

namespace kiln {

struct NamedTable {
  TablePtr table;
  std::shared_ptr<ColumnSource> rows;  ///< All of the table's.
};

/// The tables and functions that a plan is compiled against.
struct Definitions {
  std::map<std::string, NamedTable, std::less<>> tables;
  UserFunctions functions;
};

class PlanCache;

/// An engine's definitions. A change drops the cached queries that it outdates, and with them their
/// hold on its columns. Thread-safe.
class Registry {
 public:
  /// Those of `tables` that exist, or else all; and all functions.
  Definitions find(const std::set<std::string>* tables = nullptr) const;
  /// @throws InputError  There is no such table.
  NamedTable require(std::string_view table) const;
  /// Moves on with each change of a table.
  uint64_t version() const { return version_; }

  /// An empty `table` drops the name. With `expected`, only if the name still stands for that.
  /// @return  Whether it had a table, and now has this one.
  bool setTable(const std::string& name, NamedTable table, const Table* expected = nullptr);
  void setFunction(std::shared_ptr<const UserFunction> function);

  /// Frees the cached queries that are no longer current.
  void dropOutdatedQueries();

 private:
  friend class PlanCache;

  mutable std::mutex mutex_;  ///< Of the caches too.
  Definitions current_;
  std::atomic<uint64_t> version_ = 0;
  std::set<PlanCache*> caches_;
};

}  // namespace kiln
