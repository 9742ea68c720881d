#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "QueryEngine/DuckDb/Database.h"
#include "QueryEngine/Storage/ColumnSource.h"
#include "kiln/Error.h"

struct _duckdb_connection;  // NOLINT(bugprone-reserved-identifier,readability-identifier-naming)

// DuckDB's failures arrive as the `kiln::Error` of their kind, and never as an `UnsupportedError`.
// They hold no credential.

namespace kiln {

struct ConstraintError : ExecutionError {
  using ExecutionError::ExecutionError;
};
struct FileError : InputError {
  using InputError::InputError;
};

struct ArrowRows {
  Owned<ArrowSchema> schema;  ///< Empty if the statement returns no rows.
  std::vector<Owned<ArrowArray>> batches;
  std::vector<std::string> typeNames;
  int64_t rowsChanged = -1;
};

using TextRows = std::vector<std::vector<std::string>>;

/// SQL, and the strings that are bound to its `$1`, `$2` and so on.
struct BoundSql {
  BoundSql(std::string sql, std::vector<std::string> bound = {})
      : text(std::move(sql)), values(std::move(bound)) {}
  BoundSql(const char* sql) : text(sql) {}

  std::string text;
  std::vector<std::string> values;
};

/// Gives the rows of `kiln_rows(key)`. DuckDB calls it while it binds, on any of its threads.
using Lender =
    std::function<std::shared_ptr<ColumnSource>(const std::string& key, const StopToken& stop)>;

/// For one thread at a time, and one statement at a time.
class Connection {
 public:
  explicit Connection(std::shared_ptr<Database> database, Lender lender = {});
  ~Connection();

  void execute(const BoundSql& sql, const StopToken& stop);
  /// For cleaning up: it cannot be stopped, and says whether it succeeded.
  bool tryExecute(const std::string& sql) noexcept;
  /// Stores a view of `rows`, which must outlive it, and says whether it could.
  bool tryCreateView(const char* name, ArrowArrayStream& rows);
  /// Parses and binds, for the sake of the error.
  void check(const std::string& sql, const StopToken& stop);

  /// @param onPlanned  If given, it is called before a statement runs that could be planned apart,
  ///        which binds some twice.
  ArrowRows query(const BoundSql& sql, const StopToken& stop,
                  const std::function<void()>& onPlanned = {});
  /// Every column must be a VARCHAR. A NULL gives the empty string.
  TextRows queryText(const BoundSql& sql, const StopToken& stop);

  /// Makes DuckDB work out `progress`, which slows its statements a little.
  void trackProgress();
  /// How much of the running statement is done, from 0 to 1, if that is known. For any thread.
  std::optional<double> progress() const;

  /// Whether a statement has failed in a way that aborts a transaction. DuckDB does not keep track
  /// of that for a database which survives its assertions, so the owner of the transaction must.
  bool hasFailed = false;

  /// Call it when a database may have been attached or detached; see `DatabaseFileLock`.
  void lockAttachedFiles();

  /// Gives the database the httpfs extension, as any SQL with a URL in it does.
  /// @throws InputError  Kiln was installed without it, or the database's settings forbid it.
  void requireHttpfs();
  /// The same, but it only says whether it could.
  bool tryHttpfs();
  /// After either: a new connection with the settings of this one, which must not be changing.
  std::shared_ptr<Connection> twin(Lender lender = {}) const;

  const Database& database() const;
  _duckdb_connection* handle() const;

 private:
  friend class Cursor;
  class Call;
  struct State;
  std::unique_ptr<State> state_;
};

/// A query's rows, computed as they are fetched. `connection` and `stop` must outlive it.
class Cursor {
 public:
  /// @param onPlanned  See `Connection::query`.
  Cursor(Connection& connection, const BoundSql& sql, const StopToken& stop,
         const std::function<void()>& onPlanned = {});
  ~Cursor();

  /// Rows of at least these bytes, unless they end sooner. With a column of intervals, whose type
  /// depends on its values, all of them.
  ArrowRows take(uint64_t bytes);
  bool atEnd() const { return atEnd_; }

  Owned<ArrowSchema> schema();
  /// Empty at the end.
  Owned<ArrowArray> next();

 private:
  std::unique_ptr<Connection::Call> call_;
  bool atEnd_ = false;
};

/// A query for the rows that the connection's lender gives for `key`, which have `fields`. Their
/// names may repeat.
std::string selectLent(const std::string& key, std::span<const Field> fields);

}  // namespace kiln
