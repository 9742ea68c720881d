#include "QueryEngine/Sql/ProgressMeter.h"

#include <algorithm>

#include "Shared/Text.h"

namespace kiln {
namespace {

std::optional<double> shareOf(uint64_t done, uint64_t total) {
  if (total == 0) return std::nullopt;
  return std::min(1.0, static_cast<double>(done) / static_cast<double>(total));
}

}  // namespace

void ProgressMeter::enter(StatementProgress::Stage stage) {
  const std::scoped_lock lock(mutex_);
  stage_ = stage;
  isLoading_ = false;
}

void ProgressMeter::noteLoad(const LoadProgress& load) {
  const std::scoped_lock lock(mutex_);
  isLoading_ = !load.finished;
  table_ = load.table;
  rowsLoaded_ = load.rowsDone;
  rowsToLoad_ = load.rowsTotal;
}

RunProgress* ProgressMeter::beginRun() {
  run_.steps = 0;
  run_.stepsDone = 0;
  enter(StatementProgress::Stage::Running);
  return &run_;
}

StatementProgress ProgressMeter::read(const Connection& duckDb) const {
  using enum StatementProgress::Stage;
  const std::scoped_lock lock(mutex_);
  if (isLoading_) {
    const std::string millions = formatFixed(static_cast<double>(rowsLoaded_) / 1e6, 1);
    return {Loading, concat("Loading ", table_, ", ", millions, " million rows"),
            shareOf(rowsLoaded_, rowsToLoad_)};
  }
  if (stage_ == InDuckDb) return {InDuckDb, "Running in DuckDB", duckDb.progress()};
  if (stage_ == Preparing) return {Preparing, "Preparing"};
  return {Running, "Running", shareOf(run_.stepsDone, run_.steps)};
}

}  // namespace kiln
