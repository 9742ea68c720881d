#include "QueryEngine/Sql/OpenQuery.h"

#include "QueryEngine/Storage/LoadContext.h"
#include "Shared/Forced.h"

namespace kiln {

OpenQuery::OpenQuery(std::shared_ptr<Connection> connection, const Statement& query,
                     const StopToken& stop, const std::function<void()>& onPlanned,
                     std::atomic<bool>& isOpen)
    : connection_(std::move(connection)),
      variables_(std::in_place, query, *connection_, stop),
      cursor_(std::in_place, *connection_, query.hasValues() ? overVariables(query) : query.text(),
              stop, onPlanned),
      isOpen_(isOpen) {
  isOpen_ = true;
}

void OpenQuery::close() {
  if (!cursor_) return;
  cursor_.reset();
  variables_.reset();
  isOpen_ = false;
}

ArrowRows OpenQuery::take() try {
  ArrowRows rows = cursor_.value().take(isForced(Forced::ShortRanges) ? 1 : uint64_t{4} << 20);
  if (cursor_.value().atEnd()) close();
  return rows;
} catch (...) {
  close();
  throw;
}

ArrowRows OpenQuery::firstRows() {
  const std::scoped_lock lock(mutex_);
  return take();
}

Batches OpenQuery::next() {
  const std::scoped_lock lock(mutex_);
  if (!aside_.empty()) return std::exchange(aside_, {});
  if (failure_) std::rethrow_exception(failure_);
  return cursor_ ? take().batches : Batches();
}

MoreBatches OpenQuery::reader(const std::shared_ptr<OpenQuery>& query) {
  const std::shared_ptr<OpenQuery> closing(query.get(), [query](OpenQuery*) {
    const std::scoped_lock lock(query->mutex_);
    query->close();
    query->aside_.clear();
  });
  return [closing] { return closing->next(); };
}

void OpenQuery::setAside(const StopToken& stop) {
  while (isOpen_) {
    stop.check();
    const auto lock = lockOrStop(mutex_, stop);
    if (!cursor_) break;
    try {
      ArrowRows rows = take();
      for (auto& batch : rows.batches)
        aside_.push_back(spool_.keep(*rows.schema, std::move(batch)));
    } catch (...) {
      failure_ = std::current_exception();
      close();
    }
  }
}

}  // namespace kiln
