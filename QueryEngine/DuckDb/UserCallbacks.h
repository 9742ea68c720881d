#pragma once

#include <list>
#include <mutex>

#include "QueryEngine/DuckDb/CApi.h"
#include "QueryEngine/Plan/HostValues.h"

// How DuckDB runs a host's function: a row at a time, through code for this machine's processor.

namespace kiln {

struct HostUserCode;

/// A name of SQL's, and the function that it stands for now. Thread-safe.
struct DeclaredFunction {
  explicit DeclaredFunction(const UserFunctionPtr& function) : first(function), latest_(function) {}

  /// Whether DuckDB's calls suit it.
  bool fits(const UserFunction& function) const;
  UserFunctionPtr latest() const;
  /// Unless it is older than the latest.
  void replace(const UserFunctionPtr& function);
  /// The latest, compiled when first used. It lasts as long as this does.
  /// @throws InputError  It does not fit.
  const HostUserCode& code();

  const UserFunctionPtr first;  ///< Which gave DuckDB the types.

 private:
  mutable std::mutex mutex_;
  UserFunctionPtr latest_;
  std::list<std::shared_ptr<const HostUserCode>> compiled_;
};

/// Says whether DuckDB has taken it. `function` must outlive the database's last query.
bool registerWithDuckDb(duckdb_connection connection, DeclaredFunction& function);

}  // namespace kiln
