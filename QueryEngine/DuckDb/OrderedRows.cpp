#include "QueryEngine/DuckDb/OrderedRows.h"

#include <atomic>
#include <numeric>
#include <thread>

#include "QueryEngine/Arrow/ArrowExport.h"
#include "QueryEngine/Arrow/ArrowStream.h"
#include "QueryEngine/Device/HostArray.h"
#include "Shared/Forced.h"
#include "Shared/Text.h"

namespace kiln {
namespace {

std::string newDatabaseName() {
  static std::atomic<uint64_t> count = 0;
  return concat("kiln_result_", ++count);
}

Owned<ArrowSchema> withNumberedNames(std::vector<Field> fields) {
  for (size_t i = 0; i < fields.size(); ++i) fields[i].name = concat('c', i + 1);
  return arrowSchema(fields);
}

}  // namespace

OrderedRows::OrderedRows(std::shared_ptr<Database> database, std::shared_ptr<ColumnSource> rows,
                         const StopToken& stop)
    : threads_(database->threads()),
      connection_(std::move(database)),
      rows_(std::move(rows)),
      stop_(stop),
      name_(newDatabaseName()),
      schema_(withNumberedNames(rows_->schema())) {
  const auto schema = [this] {
    ArrowSchema unowned = *schema_;  // DuckDB never releases it.
    unowned.release = [](ArrowSchema* self) { self->release = nullptr; };
    return Owned<ArrowSchema>(&unowned);
  };
  lent_ = functionStream(schema, [this] { return next(); });
}

std::unique_ptr<OrderedRows> OrderedRows::lend(std::shared_ptr<Database> database,
                                               std::shared_ptr<ColumnSource> rows, bool asText,
                                               const StopToken& stop) {
  constexpr uint64_t kRowsForOneThread = 1 << 18;
  // Several threads that write text pile up a quarter of DuckDB's memory limit. With two cores,
  // one of which computes the rows, that would gain nothing.
  const bool gains = rows->rows().value_or(UINT64_MAX) > kRowsForOneThread &&
                     database->threads() > (asText ? 2 : 1);
  if (!gains && !isForced(Forced::ShortRanges)) return nullptr;
  std::unique_ptr<OrderedRows> self(new OrderedRows(std::move(database), std::move(rows), stop));
  const bool isLent = self->connection_.tryExecute(
                          concat("ATTACH ':memory:' AS ", self->name_, "; USE ", self->name_)) &&
                      self->connection_.tryCreateView("result", *self->lent_.get());
  return isLent ? std::move(self) : nullptr;
}

OrderedRows::~OrderedRows() { connection_.tryExecute("RESET search_path; DETACH " + name_); }

Owned<ArrowArray> OrderedRows::nextWhole() {
  std::vector<size_t> fields(rows_->schema().size());
  std::iota(fields.begin(), fields.end(), 0);
  for (; part_ || nextPart_ < rows_->parts(); part_.reset()) {
    if (!part_) part_ = rows_->read(nextPart_++, fields, stop_);
    if (Owned<ArrowArray> batch = nextBatch(*part_.get(), fields.size())) return batch;
  }
  return {};
}

/// While the thread with the oldest piece writes, the others pile up rows that must wait for it.
/// They cannot wait here until it is done, as it gives up that piece only in its next turn.
void OrderedRows::slowDownIfAhead() {
  const size_t piecesPerThread = std::max<size_t>(3, 48 / rows_->schema().size());
  while (!given_.empty() && given_.front().expired()) given_.pop_front();
  if (given_.size() > piecesPerThread * threads_) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}

/// DuckDB's threads take turns.
Owned<ArrowArray> OrderedRows::next() try {
  // After each batch DuckDB does one task of writing, and a row group of Parquet makes two.
  constexpr int64_t kMostRows = 32768;
  rethrowFailure();
  HostArray::dropPagesIfDue();
  if (!batch_ || (*batch_ && rowsGiven_ == (*batch_)->length)) {
    batch_ = std::make_shared<Owned<ArrowArray>>(nextWhole());
    rowsGiven_ = 0;
  }
  if (!*batch_) return {};
  slowDownIfAhead();
  const auto owner = std::make_shared<decltype(batch_)>(batch_);
  given_.emplace_back(owner);
  Owned<ArrowArray> piece = borrow(**batch_, owner);
  piece->length = std::min(piece->length - rowsGiven_, kMostRows);
  for (ArrowArray* column : std::span(piece->children, piece->n_children)) {
    column->offset += rowsGiven_;
    column->length = piece->length;
    if (column->null_count != 0) column->null_count = -1;
  }
  rowsGiven_ += piece->length;
  return piece;
} catch (...) {
  failure_ = std::current_exception();
  throw;
}

std::string OrderedRows::select() const {
  size_t position = 0;
  const auto select = [&position](const Field& field) {
    ++position;
    // SQL cannot spell the type of `row(...)`.
    const bool isUnnamed = field.type.contains([](const Type& part) {
      return part.id() == TypeId::Struct && part.members()[0].name.empty();
    });
    return concat(isUnnamed ? concat('#', position)
                            : concat("CAST(#", position, " AS ", field.type.name(), ')'),
                  " AS ", quoteName(field.name.empty() ? concat('v', position - 1) : field.name));
  };
  return concat("SELECT ", join(rows_->schema(), ", ", select), " FROM ", name_, ".main.result");
}

void OrderedRows::rethrowFailure() const {
  if (failure_) std::rethrow_exception(failure_);
}

}  // namespace kiln
