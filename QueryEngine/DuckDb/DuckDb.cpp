#include "QueryEngine/DuckDb/DuckDb.h"

#include <arrow-adbc/adbc.h>
#include <dlfcn.h>

#include <atomic>
#include <cstdlib>
#include <cstring>
#include <optional>
#include <span>
#include <thread>

#include "QueryEngine/DuckDb/ArrowStream.h"
#include "QueryEngine/DuckDb/Library.h"
#include "Shared/Text.h"
#include "kiln/Error.h"

namespace kiln {
namespace {

AdbcDriver loadDriver() {
  AdbcDriver driver{};
  AdbcError error{};
  reinterpret_cast<AdbcDriverInitFunc>(duckDbFunction("duckdb_adbc_init"))(ADBC_VERSION_1_1_0,
                                                                           &driver, &error);
  return driver;
}

const AdbcDriver& driver() {
  static const AdbcDriver loaded = loadDriver();
  return loaded;
}

[[noreturn]] void throwTyped(const std::string& message) {
  const std::string_view kind = std::string_view(message).substr(0, message.find(" Error: "));
  if (kind == "Out of Memory") throw OutOfMemoryError(message);
  const bool causedByData = kind == "Conversion" || kind == "Out of Range" ||
                            kind == "Constraint" || kind == "Divide by Zero" ||
                            message.starts_with("Invalid Input Error: More than one row");
  if (causedByData && message.find("CSV Error") == std::string::npos) throw ExecutionError(message);
  throw InputError(message);
}

/// Calls a function of the driver, whose last parameter is the error.
template <typename Function, typename... Args>
void invoke(Function function, Args... args) {
  AdbcError error{};
  const AdbcStatusCode status = function(args..., &error);
  const std::string message = error.message != nullptr ? error.message : "DuckDB failed";
  if (error.release != nullptr) error.release(&error);
  if (status != ADBC_STATUS_OK) throwTyped(message);
}

template <typename Function, typename Handle>
void invokeQuietly(Function function, Handle* handle) noexcept {
  if (handle->private_data == nullptr) return;
  AdbcError error{};
  function(handle, &error);
  if (error.release != nullptr) error.release(&error);
}

template <typename Offset>
std::string stringAt(const ArrowArray& column, int64_t row) {
  const auto* offsets = static_cast<const Offset*>(column.buffers[1]) + row;
  return {static_cast<const char*>(column.buffers[2]) + offsets[0],
          static_cast<size_t>(offsets[1] - offsets[0])};
}

std::string stringViewAt(const ArrowArray& column, int64_t row) {
  constexpr int32_t kLongestInline = 12;
  const auto* view = static_cast<const int32_t*>(column.buffers[1]) + 4 * row;
  const char* bytes = view[0] <= kLongestInline
                          ? reinterpret_cast<const char*>(view + 1)
                          : static_cast<const char*>(column.buffers[2 + view[2]]) + view[3];
  return {bytes, static_cast<size_t>(view[0])};
}

/// The user's settings choose among Arrow's three layouts for strings.
std::string cellText(std::string_view format, const ArrowArray& column, int64_t row) {
  row += column.offset;
  const auto* validity = static_cast<const uint8_t*>(column.buffers[0]);
  if (validity != nullptr && ((validity[row / 8] >> (row % 8)) & 1) == 0) return "";
  if (format == "u") return stringAt<int32_t>(column, row);
  if (format == "U") return stringAt<int64_t>(column, row);
  if (format == "vu") return stringViewAt(column, row);
  throw InputError(concat("Expected text from DuckDB, but got the Arrow format ", format));
}

// NOLINTNEXTLINE(misc-no-recursion)
void findNestedBooleans(const ArrowSchema& column, std::vector<ArrowSchema*>& found) {
  for (ArrowSchema* child : std::span(column.children, static_cast<size_t>(column.n_children))) {
    if (std::string_view(child->format) == "c" && sqlTypeName(*child, nullptr) == "BOOLEAN") {
      found.push_back(child);
    }
    findNestedBooleans(*child, found);
  }
}

/// DuckDB 1.5.1 declares the booleans inside lists and structs as bytes, but writes them as bits.
void correctNestedBooleans(ArrowSchema& schema, const std::shared_ptr<Database>& database) {
  std::vector<ArrowSchema*> found;
  for (int64_t i = 0; i < schema.n_children; ++i) findNestedBooleans(*schema.children[i], found);
  if (found.empty()) return;
  static const bool areBits = [&] {
    const StopToken never;
    Connection connection(database);
    const Owned<ArrowArray> batch = Cursor(connection, "SELECT [false, true]", never).next();
    return *static_cast<const uint8_t*>(batch->children[0]->children[0]->buffers[1]) != 0;
  }();
  if (!areBits) return;
  for (ArrowSchema* booleans : found) {
    booleans->format = "b";
    booleans->metadata = nullptr;
  }
}

}  // namespace

struct Database::State {
  AdbcDatabase handle{};
  ~State() {
    if (handle.private_data != nullptr) invokeQuietly(driver().DatabaseRelease, &handle);
  }
};

Database::Database(const std::string& path, unsigned threads)
    : state_(std::make_unique<State>()), threads_(threads) {
  AdbcDatabase* handle = &state_->handle;
  const auto set = [handle](const char* option, const std::string& value) {
    invoke(driver().DatabaseSetOption, handle, option, value.c_str());
  };
  invoke(driver().DatabaseNew, handle);
  if (!path.empty()) set("path", path);
  set("threads", std::to_string(threads));
  set("autoinstall_known_extensions", "false");
  set("arrow_lossless_conversion", "true");
  invoke(driver().DatabaseInit, handle);
}

Database::~Database() = default;

struct Connection::State {
  std::shared_ptr<Database> database;
  AdbcConnection handle{};
  ~State() { invokeQuietly(driver().ConnectionRelease, &handle); }
};

/// One ADBC statement and its result. A stop cancels it.
class Connection::Call {
 public:
  Call(Connection& connection, const StopToken& stop)
      : database_(connection.state_->database), stop_(stop) {
    stop.check();
    invoke(driver().StatementNew, &connection.state_->handle, &handle_);
    // DuckDB forgets an interrupt whenever it starts a phase of a statement, so one is not enough.
    onStop_.emplace(stop, [this] {
      canceller_ = std::thread([this] {
        for (; !finished_; std::this_thread::sleep_for(std::chrono::milliseconds(1))) {
          invokeQuietly(driver().StatementCancel, &handle_);
        }
      });
    });
  }
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;

  ~Call() {
    onStop_.reset();
    finished_ = true;
    if (canceller_.joinable()) canceller_.join();
    stream_.reset();
    invokeQuietly(driver().StatementRelease, &handle_);
  }

  template <typename Function, typename... Args>
  void apply(Function function, Args... args) {
    try {
      invoke(function, &handle_, args...);
    } catch (const Error&) {
      stop_.check();
      throw;
    }
  }

  void prepare(const std::string& sql) {
    apply(driver().StatementSetSqlQuery, sql.c_str());
    stop_.check();
  }

  void ingest(const std::string& table, const char* mode, Owned<ArrowArrayStream> rows) {
    apply(driver().StatementSetOption, ADBC_INGEST_OPTION_TARGET_TABLE, table.c_str());
    apply(driver().StatementSetOption, ADBC_INGEST_OPTION_TEMPORARY, ADBC_OPTION_VALUE_ENABLED);
    apply(driver().StatementSetOption, ADBC_INGEST_OPTION_MODE, mode);
    apply(driver().StatementBindStream, rows.get());
    apply(driver().StatementExecuteQuery, nullptr, nullptr);
    stop_.check();
  }

  void start() { apply(driver().StatementExecuteQuery, stream_.get(), nullptr); }

  Owned<ArrowSchema> schema() {
    Owned<ArrowSchema> schema;
    checkStream(stream_->get_schema(stream_.get(), schema.get()));
    correctNestedBooleans(*schema.get(), database_);
    return schema;
  }

  Owned<ArrowArray> next() {
    Owned<ArrowArray> batch;
    checkStream(stream_->get_next(stream_.get(), batch.get()));
    return batch;
  }

 private:
  void checkStream(int status) {
    if (status == 0) return;
    stop_.check();
    const char* message = stream_->get_last_error(stream_.get());
    throwTyped(message != nullptr ? message : "DuckDB failed while it produced rows");
  }

  std::shared_ptr<Database> database_;
  const StopToken& stop_;
  AdbcStatement handle_{};
  Owned<ArrowArrayStream> stream_;
  std::atomic<bool> finished_ = false;
  std::thread canceller_;
  std::optional<StopToken::Callback> onStop_;
};

Connection::Connection(std::shared_ptr<Database> database) : state_(std::make_unique<State>()) {
  state_->database = std::move(database);
  invoke(driver().ConnectionNew, &state_->handle);
  invoke(driver().ConnectionInit, &state_->handle, &state_->database->state_->handle);
}

Connection::~Connection() = default;

void Connection::execute(const std::string& sql, const StopToken& stop) {
  Cursor cursor(*this, sql, stop);
  while (cursor.next()) {
  }
}

void Connection::tryExecute(const std::string& sql) noexcept {
  try {
    execute(sql, StopToken());
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): as documented.
  }
}

void Connection::check(const std::string& sql, const StopToken& stop) {
  Call(*this, stop).prepare(sql);
}

ArrowRows Connection::query(const std::string& sql, const StopToken& stop) {
  Cursor cursor(*this, sql, stop);
  ArrowRows rows{.schema = cursor.schema()};
  while (Owned<ArrowArray> batch = cursor.next()) rows.batches.push_back(std::move(batch));
  return rows;
}

TextRows Connection::queryText(const std::string& sql, const StopToken& stop) {
  const ArrowRows rows = query(sql, stop);
  TextRows text;
  for (const Owned<ArrowArray>& batch : rows.batches) {
    for (int64_t row = 0; row < batch->length; ++row) {
      std::vector<std::string>& fields = text.emplace_back();
      for (int64_t i = 0; i < batch->n_children; ++i) {
        fields.push_back(cellText(rows.schema->children[i]->format, *batch->children[i], row));
      }
    }
  }
  return text;
}

void Connection::ingest(const std::string& table, ArrowRows rows, const StopToken& stop) {
  Call(*this, stop)
      .ingest(table, ADBC_INGEST_OPTION_MODE_CREATE,
              streamWithNumberedColumns(std::move(rows), stop));
}

void Connection::append(const std::string& table, ArrowRows rows, const StopToken& stop) {
  Call(*this, stop)
      .ingest(table, ADBC_INGEST_OPTION_MODE_APPEND,
              streamWithNumberedColumns(std::move(rows), stop));
}

Cursor::Cursor(Connection& connection, const std::string& sql, const StopToken& stop)
    : call_(std::make_unique<Connection::Call>(connection, stop)) {
  call_->prepare(sql);
  call_->start();
}

Cursor::~Cursor() = default;

Owned<ArrowSchema> Cursor::schema() { return call_->schema(); }

Owned<ArrowArray> Cursor::next() { return call_->next(); }

}  // namespace kiln
