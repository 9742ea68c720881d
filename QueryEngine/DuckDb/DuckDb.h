#pragma once

#include <memory>
#include <string>
#include <vector>

#include "Shared/StopToken.h"
#include "kiln/ArrowAbi.h"

// DuckDB through ADBC. Its failures arrive as the `kiln::Error` of their kind, and never as an
// `UnsupportedError`.

namespace kiln {

struct ArrowRows {
  Owned<ArrowSchema> schema;
  std::vector<Owned<ArrowArray>> batches;
  int64_t rowsChanged = -1;  ///< Set by `Frontend::run`.
};

using TextRows = std::vector<std::vector<std::string>>;

class Database {
 public:
  /// Loads DuckDB if need be. An empty `path` gives a new database in memory.
  Database(const std::string& path, unsigned threads);
  ~Database();

  unsigned threads() const { return threads_; }

 private:
  friend class Connection;
  struct State;
  std::unique_ptr<State> state_;
  unsigned threads_;
};

/// For one thread at a time, and one statement at a time.
class Connection {
 public:
  explicit Connection(std::shared_ptr<Database> database);
  ~Connection();

  void execute(const std::string& sql, const StopToken& stop);
  /// For cleaning up: it cannot be stopped, and a failure is ignored.
  void tryExecute(const std::string& sql) noexcept;
  /// Parses and binds, for the sake of the error.
  void check(const std::string& sql, const StopToken& stop);

  ArrowRows query(const std::string& sql, const StopToken& stop);
  /// Every column must be a VARCHAR. A NULL gives the empty string.
  TextRows queryText(const std::string& sql, const StopToken& stop);

  /// Copies the rows into a new temporary table, whose columns are named c0, c1, ...
  void ingest(const std::string& table, ArrowRows rows, const StopToken& stop);
  /// Adds the rows to a temporary table.
  void append(const std::string& table, ArrowRows rows, const StopToken& stop);

 private:
  friend class Cursor;
  class Call;
  struct State;
  std::unique_ptr<State> state_;
};

/// A query's rows, computed as they are fetched. `connection` and `stop` must outlive it.
class Cursor {
 public:
  Cursor(Connection& connection, const std::string& sql, const StopToken& stop);
  ~Cursor();

  Owned<ArrowSchema> schema();
  /// Empty at the end.
  Owned<ArrowArray> next();

 private:
  std::unique_ptr<Connection::Call> call_;
};

}  // namespace kiln
