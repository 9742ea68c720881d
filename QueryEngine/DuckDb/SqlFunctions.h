#pragma once

#include <map>
#include <mutex>
#include <set>

#include "QueryEngine/Plan/HostValues.h"
#include "QueryEngine/Plan/Plan.h"

struct _duckdb_database;  // NOLINT(bugprone-reserved-identifier,readability-identifier-naming)

namespace kiln {

struct DeclaredFunction;

/// The host's functions that one instance of DuckDB knows, so that it binds their calls and can run
/// them on the CPU. DuckDB cannot forget one, so a name keeps its kind and types. Thread-safe.
class SqlFunctions {
 public:
  explicit SqlFunctions(_duckdb_database* database) : database_(database) {}

  /// Takes the place of an older function of that name.
  /// @throws InputError  The name has another meaning, or other types.
  void declare(const UserFunctionPtr& function);
  /// Declares those that are new and can be. A name whose types have changed fails from then on.
  /// @return  Whether any was new.
  bool follow(const UserFunctions& functions);
  UserFunctions all() const;

  /// Turns the calls of these functions in a plan of DuckDB's into calls of "user:NAME".
  /// @throws UnsupportedError  One has other types.
  void nameCalls(Plan& plan) const;

  /// DuckDB 1.5 passes too few states to an aggregate of its C API that has OVER or ORDER BY.
  /// @param ordered  See `Dependencies::orderedCalls`.
  /// @throws UnsupportedError  One of the host's aggregates may be among them.
  void refuseOrderedCalls(const std::set<std::string>& ordered) const;

 private:
  void declareLocked(const UserFunctionPtr& function);
  /// Null unless it is one of these.
  UserFunctionPtr find(const std::string& name) const;

  _duckdb_database* database_;
  mutable std::mutex mutex_;
  std::map<std::string, std::shared_ptr<DeclaredFunction>> declared_;  ///< By their lower case.
  std::set<uint64_t> seen_;                                            ///< Serials.
};

}  // namespace kiln
