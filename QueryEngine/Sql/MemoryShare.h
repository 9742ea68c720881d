#pragma once

#include <thread>

#include "QueryEngine/DuckDb/Scratch.h"
#include "QueryEngine/Engine/Engine.h"

namespace kiln {

/// Shares a limit on the host's memory between DuckDB and the engine, which gets what DuckDB leaves
/// of it. Thread-safe.
class MemoryShare {
 public:
  /// Gives DuckDB its part of the limit that the engine's options set, if any.
  MemoryShare(std::shared_ptr<Engine> engine, std::shared_ptr<Database> database, Scratch& scratch);

  /// After a statement has set or reset DuckDB's `memory_limit`.
  void followSetting(bool isReset, Scratch& scratch);

  /// While the result lives, the engine's part follows what DuckDB uses.
  [[nodiscard]] std::jthread watch();

 private:
  void limitDuckDb(Scratch& scratch);
  void rebalance(Connection& connection);

  const std::shared_ptr<Engine> engine_;
  const std::shared_ptr<Database> database_;
  std::atomic<uint64_t> limit_ = 0;  ///< 0 for none.
};

}  // namespace kiln
