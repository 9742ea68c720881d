#pragma once

#include <arrow-adbc/adbc.h>

#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>

#include "kiln/Session.h"

namespace kiln::adbc {

/// A failure that ADBC has a status for, and Kiln no exception.
struct StatusError : Error {
  StatusError(AdbcStatusCode code, const std::string& message) : Error(message), status(code) {}
  AdbcStatusCode status;
};

[[noreturn]] void unknownOption(std::string_view key);
[[noreturn]] void noSuchOption(std::string_view key);
bool parseFlag(std::string_view key, std::string_view value);
double parseNumber(std::string_view key, std::string_view value);

/// The quoted name, with those of its qualifiers that are not empty.
std::string qualifiedName(std::string_view catalog, std::string_view schema, std::string_view name);

/// The text in a column that `Session::toText` made; nothing for NULL.
std::optional<std::string> textCell(const ArrowArray& column, int64_t row);

/// An `AdbcDatabase`. Its connections may outlive it.
class DriverDatabase {
 public:
  void setOption(std::string_view key, std::string_view value);
  std::string option(std::string_view key) const;
  void init();

 private:
  friend class DriverConnection;
  SessionOptions options_;
  std::optional<Session> session_;  ///< It runs nothing: each connection has one of its own.
};

/// An `AdbcConnection`. Only `cancel` may be called while another thread uses it.
class DriverConnection {
 public:
  DriverConnection() = default;
  DriverConnection(const DriverConnection&) = delete;
  DriverConnection& operator=(const DriverConnection&) = delete;
  /// Rolls back.
  ~DriverConnection();

  void init(const DriverDatabase& database);
  void setOption(std::string_view key, std::string_view value);
  std::string option(std::string_view key);

  /// Runs one statement. Without autocommit, the first that writes begins a transaction.
  /// @param streams  See `Session::stream`.
  Result execute(std::string_view sql, const QueryOptions& options, bool streams = false);
  /// Runs one of the driver's own statements in DuckDB.
  Result ask(std::string_view sql, std::vector<SqlParameter> parameters = {});
  Session& session();

  /// @param verb  COMMIT or ROLLBACK.
  void endTransaction(std::string_view verb);

  /// For one operation: `cancel` stops those that began before it.
  std::stop_token stopToken();
  void cancel();

 private:
  std::optional<Session> session_;
  bool inTransaction_ = false;
  bool autocommit_ = true;
  std::mutex stopMutex_;
  std::stop_source stop_;
};

}  // namespace kiln::adbc
