#pragma once

#include <deque>
#include <exception>

#include "QueryEngine/DuckDb/DuckDb.h"

namespace kiln {

/// Lets DuckDB write a large result of Kiln's on all its threads, and in order. A table function of
/// the C API gets one thread for that, so these rows go through DuckDB's own scan of Arrow. The C
/// API offers that only as a stored view, for which a database in memory is attached meanwhile.
class OrderedRows {
 public:
  /// Null if they are too few to gain by it, or no database can be attached.
  /// @param rows  Of types that Kiln has. They are read once, and with all their columns.
  /// @param asText  They go to a CSV or JSON file.
  static std::unique_ptr<OrderedRows> lend(std::shared_ptr<Database> database,
                                           std::shared_ptr<ColumnSource> rows, bool asText,
                                           const StopToken& stop);
  OrderedRows(const OrderedRows&) = delete;
  OrderedRows& operator=(const OrderedRows&) = delete;
  ~OrderedRows();

  /// A query for the rows, on any connection. It takes no filter.
  std::string select() const;
  /// Throws what reading the rows threw, of which DuckDB keeps only the text.
  void rethrowFailure() const;

 private:
  OrderedRows(std::shared_ptr<Database> database, std::shared_ptr<ColumnSource> rows,
              const StopToken& stop);

  Owned<ArrowArray> next();
  Owned<ArrowArray> nextWhole();
  void slowDownIfAhead();

  const size_t threads_;
  Connection connection_;
  const std::shared_ptr<ColumnSource> rows_;
  const StopToken& stop_;
  const std::string name_;
  const Owned<ArrowSchema> schema_;
  Owned<ArrowArrayStream> lent_;
  Owned<ArrowArrayStream> part_;
  size_t nextPart_ = 0;
  std::shared_ptr<Owned<ArrowArray>> batch_;
  int64_t rowsGiven_ = 0;                  ///< Of that.
  std::deque<std::weak_ptr<void>> given_;  ///< The pieces from the oldest that DuckDB still holds.
  std::exception_ptr failure_;
};

}  // namespace kiln
