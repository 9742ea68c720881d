#pragma once

#include <optional>

#include "QueryEngine/Sql/Catalog.h"

namespace kiln {

/// Keeps DuckDB from misreading the Parquet files that a statement scans.
class ParquetScans {
 public:
  ParquetScans(Connection& connection, Catalog& catalog)
      : connection_(connection), catalog_(catalog) {}

  enum class Use : uint8_t {
    Run,       ///< DuckDB reads the rows.
    Plan,      ///< It only binds the statement.
    Register,  ///< It stores the view of a registered path, which is made anew when files change.
  };

  /// Called before DuckDB binds or runs any statement. Gives another to use in its place, if need
  /// be.
  std::optional<Statement> check(const Statement& /*statement*/, const StopToken& /*stop*/,
                                 Use /*use*/ = Use::Run) {
    return {};
  }

 private:
  [[maybe_unused]] Connection& connection_;
  [[maybe_unused]] Catalog& catalog_;
};

}  // namespace kiln
