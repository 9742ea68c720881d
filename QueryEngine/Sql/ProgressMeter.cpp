#include "QueryEngine/Sql/ProgressMeter.h"

#include <algorithm>

#include "Shared/Text.h"

namespace kiln {
namespace {

std::optional<double> shareOf(uint64_t done, uint64_t total) {
  if (total == 0) return std::nullopt;
  return std::min(1.0, static_cast<double>(done) / static_cast<double>(total));
}

std::string inMillions(uint64_t rows) {
  return formatFixed(static_cast<double>(rows) / 1e6, 1) + " million rows";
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
  run_.sourceRowsDone = 0;
  run_.sourceRows = 0;
  enter(StatementProgress::Stage::Running);
  return &run_;
}

StatementProgress ProgressMeter::read(const Connection& duckDb) const {
  using enum StatementProgress::Stage;
  const std::scoped_lock lock(mutex_);
  if (isLoading_) {
    return {Loading, concat("Loading ", table_, ", ", inMillions(rowsLoaded_)),
            shareOf(rowsLoaded_, rowsToLoad_)};
  }
  if (stage_ == InDuckDb) return {InDuckDb, "Running in DuckDB", duckDb.progress()};
  if (stage_ == Preparing) return {Preparing, "Preparing"};
  if (const uint64_t rows = run_.sourceRowsDone; rows > 0)
    return {Running, "Running, " + inMillions(rows), shareOf(rows, run_.sourceRows)};
  const uint64_t steps = run_.steps;
  const uint64_t done = run_.stepsDone;
  if (done >= steps) return {Running, "Running"};
  return {Running, concat("Running step ", done + 1, " of ", steps), shareOf(done, steps)};
}

}  // namespace kiln
