#pragma once

#include <list>
#include <map>
#include <mutex>
#include <set>

#include "QueryEngine/Execution/Engine.h"

namespace kiln {

struct NamedTable {
  TablePtr table;
  uint64_t rows = 0;

  bool operator==(const NamedTable&) const = default;
};

/// The tables and functions that a plan is compiled against.
struct Definitions {
  std::map<std::string, NamedTable, std::less<>> tables;
  UserFunctions functions;

  bool operator==(const Definitions&) const = default;
};

/// A runtime's definitions, and the queries that were compiled from them. A change drops the
/// queries that it outdates, and with them their hold on its columns. Thread-safe.
class Registry {
 public:
  /// Those of `tables` that exist, and all functions.
  Definitions find(const std::set<std::string>& tables) const;
  /// @throws InputError  There is no such table.
  NamedTable require(std::string_view table) const;

  /// An empty `table` drops the name. Returns whether it had one.
  bool setTable(const std::string& name, NamedTable table);
  /// The same, unless the name no longer stands for `expected`.
  bool replaceTable(const std::string& name, const NamedTable& expected, NamedTable table);
  void setFunction(std::shared_ptr<const UserFunction> function);

  /// The compiled forms of one plan.
  class Queries {
   public:
    /// The values that were compiled in; nothing for a query that takes them with each run.
    using Key = std::optional<std::vector<Scalar>>;
    using Query = std::shared_ptr<const PreparedQuery>;

    Queries(Registry& registry, std::set<std::string> tables);
    Queries(const Queries&) = delete;
    Queries& operator=(const Queries&) = delete;
    ~Queries();

    const std::set<std::string>& tables() const { return tables_; }

    /// One for these values or else, if `mayBeGeneric`, one for any. Null if there is neither.
    Query find(std::span<const Scalar> values, bool mayBeGeneric);
    /// Keeps it, unless what it was compiled from has changed meanwhile.
    void insert(Key key, Query query, const Definitions& compiledFrom);

   private:
    friend class Registry;
    using Entries = std::list<std::pair<Key, Query>>;

    Registry& registry_;
    const std::set<std::string> tables_;
    Entries entries_;  ///< The most recently used first.
  };

 private:
  // Their callers hold the mutex, and destroy `outdated` after releasing it.
  Definitions findLocked(const std::set<std::string>& tables) const;
  void swapTable(const std::string& name, NamedTable& table, Queries::Entries& outdated);

  mutable std::mutex mutex_;
  Definitions current_;
  std::set<Queries*> plans_;
};

}  // namespace kiln
