#pragma once

#include <mutex>
#include <optional>

#include "QueryEngine/Sql/Parameters.h"
#include "QueryEngine/Storage/BatchSpool.h"

namespace kiln {

/// A query that DuckDB computes as its rows are read. Until it has ended, been closed or been set
/// aside, nothing else may use its connection. Thread-safe.
class OpenQuery {
 public:
  /// @param stop  Must last until it is closed.
  /// @param onPlanned  See `Connection::query`.
  /// @param isOpen  It is set for as long as this uses the connection.
  OpenQuery(std::shared_ptr<Connection> connection, const Statement& query, const StopToken& stop,
            const std::function<void()>& onPlanned, std::atomic<bool>& isOpen);
  OpenQuery(const OpenQuery&) = delete;
  OpenQuery& operator=(const OpenQuery&) = delete;
  ~OpenQuery() { close(); }

  ArrowRows firstRows();
  /// Gives the other rows, and closes the query when it is destroyed.
  static MoreBatches reader(const std::shared_ptr<OpenQuery>& query);

  /// Computes the rest for its reader, who also gets any error.
  /// @throws InterruptedError  `stop` is requested; it is still open then.
  void setAside(const StopToken& stop);

 private:
  ArrowRows take();
  Batches next();
  void close();

  const std::shared_ptr<Connection> connection_;
  std::timed_mutex mutex_;
  std::optional<ParameterVariables> variables_;
  std::optional<Cursor> cursor_;
  std::atomic<bool>& isOpen_;
  BatchSpool spool_;
  Batches aside_;
  std::exception_ptr failure_;
};

}  // namespace kiln
