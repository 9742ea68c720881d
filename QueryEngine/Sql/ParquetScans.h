#pragma once

#include <optional>

#include "QueryEngine/Sql/ParquetFaults.h"

namespace kiln {

/// Keeps DuckDB from misreading the Parquet files that a statement scans, through views and macros
/// too. It rewrites a scan where it can, with a view's query in the view's place if need be, so
/// that no stored definition holds what was true of the files once. In the same way it takes the
/// empty files out of a scan of CSV or JSON.
class ParquetScans {
 public:
  ParquetScans(Connection& connection, Catalog& catalog, RemoteFiles& remote)
      : connection_(connection),
        catalog_(catalog),
        remote_(remote),
        faults_(connection, catalog, remote) {}

  enum class Use : uint8_t {
    Run,       ///< DuckDB reads the rows.
    Plan,      ///< It only binds the statement.
    Register,  ///< It stores the view of a registered path, which is made anew when files change.
  };

  /// Called before DuckDB binds or runs any statement. Gives another to use in its place, if need
  /// be.
  /// @throws InputError  DuckDB would misread a scan, and no rewriting helps.
  std::optional<Statement> check(const Statement& statement, const StopToken& stop,
                                 Use use = Use::Run);

  /// `check` may let DuckDB cache the footers of a statement's files. Call this before a statement
  /// that it does not see.
  void forgetLastStatement(const StopToken& stop);

  /// Whether DuckDB would take long to order the joins of the statement that was last checked. For
  /// that it sums up every row group of every column of a scan of one file, at 10 ms for each MB.
  bool hasHugeFooters() const { return hasHugeFooters_; }

  /// The empty files that were taken out of that statement.
  const FileWatch& passedOver() const { return passedOver_; }

 private:
  class Walk;

  Connection& connection_;
  Catalog& catalog_;
  RemoteFiles& remote_;
  ParquetFaults faults_;
  FileWatch passedOver_;
  bool cachesFooters_ = false;
  bool hasHugeFooters_ = false;
};

}  // namespace kiln
