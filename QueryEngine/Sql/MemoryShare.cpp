#include "QueryEngine/Sql/MemoryShare.h"

#include <algorithm>
#include <condition_variable>

#include "Shared/Log.h"
#include "Shared/Text.h"

namespace kiln {
namespace {

/// What DuckDB needs to read or write a file at all, and so is not counted.
uint64_t uncountedBytes(unsigned threads) { return (uint64_t{32} << 20) * (threads + 1); }

uint64_t askBytes(Connection& connection, std::string_view expression) {
  const std::string sql = concat("SELECT coalesce((", expression, "), 0)::VARCHAR");
  return std::stoull(connection.queryText(sql, StopToken()).at(0).at(0));
}

}  // namespace

MemoryShare::MemoryShare(std::shared_ptr<Engine> engine, std::shared_ptr<Database> database,
                         Scratch& scratch)
    : engine_(std::move(engine)), database_(std::move(database)) {
  limitDuckDb(scratch);
}

void MemoryShare::limitDuckDb(Scratch& scratch) {
  limit_ = engine_->optionalHostLimit();
  if (limit_ == 0) return;
  const std::string size = concat(limit_ / 4 * 3 + uncountedBytes(database_->threads()), 'B');
  Connection(database_).tryExecute("SET memory_limit = " + quoteString(size));
  scratch.limitMemory(size);
}

void MemoryShare::followSetting(bool isReset, Scratch& scratch) {
  Connection connection(database_);
  if (isReset) {
    scratch.limitMemory("");
    limitDuckDb(scratch);
  } else {
    const uint64_t chosen = askBytes(
        connection,
        "try(system.main.parse_formatted_bytes(system.main.current_setting('memory_limit')))");
    const uint64_t most = engine_->optionalHostLimit();
    limit_ = most == 0 || (chosen != 0 && chosen < most) ? chosen : most;
    scratch.limitMemory(chosen == 0 ? ""
                                    : concat(chosen + uncountedBytes(database_->threads()), 'B'));
  }
  rebalance(connection);
}

void MemoryShare::rebalance(Connection& connection) {
  const uint64_t limit = limit_;
  if (limit == 0) return engine_->limitHost(UINT64_MAX);
  const uint64_t used =
      askBytes(connection, "SELECT sum(memory_usage_bytes) FROM system.main.duckdb_memory()");
  const uint64_t counted = used - std::min(used, uncountedBytes(1));
  engine_->limitHost(limit - std::min(counted, limit / 4 * 3));
}

std::jthread MemoryShare::watch() {
  if (limit_ == 0) return {};
  return std::jthread([this](const std::stop_token& ended) {
    try {
      Connection connection(database_);
      std::mutex mutex;
      std::condition_variable_any never;
      for (bool isLast = false; !isLast;) {
        std::unique_lock lock(mutex);
        never.wait_for(lock, ended, std::chrono::milliseconds(25), [] { return false; });
        isLast = ended.stop_requested();
        rebalance(connection);
      }
    } catch (const std::exception& error) {
      logWarning(concat("Cannot tell how much memory DuckDB uses: ", error.what()));
    }
  });
}

}  // namespace kiln
