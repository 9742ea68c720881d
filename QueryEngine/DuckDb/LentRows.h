#pragma once

#include <exception>
#include <map>
#include <mutex>

#include "QueryEngine/DuckDb/CApi.h"
#include "QueryEngine/DuckDb/DuckDb.h"

namespace kiln {

class Borrower;

/// The table function `kiln_rows`, through which DuckDB reads rows that Kiln has, without a copy.
class LentRows {
 public:
  /// It must outlive the database's connections.
  explicit LentRows(duckdb_database database);

 private:
  friend class Borrower;
  static void bind(duckdb_bind_info info);

  std::mutex mutex_;
  std::map<idx_t, Borrower*> borrowers_;  ///< By the id of their connection.
};

/// Ties that function to one connection, which can reach no rows but its own lender's.
class Borrower {
 public:
  Borrower(LentRows& function, duckdb_connection connection, Lender lender);
  Borrower(const Borrower&) = delete;
  Borrower& operator=(const Borrower&) = delete;
  ~Borrower();

  /// Before each statement.
  void begin(const StopToken& stop);
  const StopToken& stop() const { return *stop_; }

  /// Keeps the exception in flight, of which DuckDB would keep only the text.
  void noteFailure();
  void rethrowFailure();

  /// The last table that DuckDB looked for in vain, on this thread, during the statement.
  static std::string& missingTable();

 private:
  friend class LentRows;

  LentRows& function_;
  Lender lender_;
  idx_t id_;
  const StopToken* stop_ = nullptr;
  std::mutex mutex_;
  std::exception_ptr failure_;
};

}  // namespace kiln
