#pragma once

#include <mutex>
#include <string>

#include "QueryEngine/DuckDb/DuckDb.h"
#include "QueryEngine/Execution/PreparedQuery.h"
#include "kiln/Session.h"

namespace kiln {

/// Notes how far a session's statement has come, for another thread to read. Thread-safe.
class ProgressMeter {
 public:
  void enter(StatementProgress::Stage stage);
  void noteLoad(const LoadProgress& load);
  /// Enters `Running`, and gives the counters for that run.
  RunProgress* beginRun();

  /// @param duckDb  Runs the session's statements in DuckDB.
  StatementProgress read(const Connection& duckDb) const;

 private:
  mutable std::mutex mutex_;
  StatementProgress::Stage stage_ = StatementProgress::Stage::Preparing;
  bool isLoading_ = false;  ///< Which may be a part of any stage.
  std::string table_;
  uint64_t rowsLoaded_ = 0;
  uint64_t rowsToLoad_ = 0;
  RunProgress run_;
};

}  // namespace kiln
