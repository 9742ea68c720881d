#include "QueryEngine/DuckDb/DuckDb.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <thread>

#include "QueryEngine/Arrow/ArrowCopy.h"
#include "QueryEngine/DuckDb/CApi.h"
#include "QueryEngine/DuckDb/LentRows.h"
#include "QueryEngine/DuckDb/ResultArrow.h"
#include "QueryEngine/Httpfs/Httpfs.h"
#include "QueryEngine/Readers/Credentials.h"
#include "Shared/Text.h"
#include "kiln/Session.h"

namespace kiln {
namespace {

/// A failed assertion of DuckDB's comes with advice for its developers, and a stack trace.
std::string forUsers(std::string_view message) {
  constexpr std::string_view kAssertion = "INTERNAL Error: ";
  // Its C API adds the place of a syntax error twice.
  if (const size_t place = message.rfind("\n\nLINE ");
      place != message.npos && message.substr(0, place).ends_with(message.substr(place))) {
    message = message.substr(0, place);
  }
  if (!message.starts_with(kAssertion)) return std::string(message);
  message.remove_prefix(kAssertion.size());
  return concat("DuckDB ", DUCK(library_version)(),
                " failed on this statement. A file that it reads may be malformed, as a CSV file "
                "is that is not all UTF-8 (",
                message.substr(0, message.find('\n')), ')');
}

}  // namespace

struct Connection::State {
  State(std::shared_ptr<Database> owner, Lender lender)
      : database(std::move(owner)),
        handle(duck::connect(database->handle_.get())),
        borrower(*database->lentRows_, handle.get(), std::move(lender)) {}

  std::shared_ptr<Database> database;
  duck::Unique<duckdb_connection> handle;
  Borrower borrower;
};

/// One statement and its result. A stop interrupts it.
class Connection::Call {
 public:
  Call(Connection& connection, const BoundSql& sql, const StopToken& stop)
      : connection_(connection),
        sql_(sql.text),
        state_(*connection.state_),
        handle_(state_.handle.get()),
        stop_(stop) {
    stop.check();
    if (state_.database->broken_) {
      throw InputError("DuckDB had a fatal error; close every connection and open it again");
    }
    const auto hasUrl = [](const std::string& text) { return text.find("://") != text.npos; };
    if (hasUrl(sql.text) || std::ranges::any_of(sql.values, hasUrl)) connection.tryHttpfs();
    state_.borrower.begin(stop);
    // DuckDB forgets an interrupt whenever it starts a phase of a statement, so one is not enough.
    onStop_.emplace(stop, [this] {
      canceller_ = std::thread([this] {
        for (; !finished_; std::this_thread::sleep_for(std::chrono::milliseconds(1))) {
          DUCK(interrupt)(handle_);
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
    DUCK(destroy_result)(&result_);
    DUCK(destroy_prepare)(&prepared_);
  }

  void prepare(const BoundSql& sql) {
    if (DUCK(prepare)(handle_, sql.text.c_str(), &prepared_) != DuckDBSuccess) {
      fail(DUCKDB_ERROR_CATALOG, DUCK(prepare_error)(prepared_));  // The C API gives no type here.
    }
    bindValues(sql);
  }

  /// Without values it binds only once, which matters to a pipe.
  void run(const BoundSql& sql) {
    if (!sql.values.empty()) prepare(sql);
    requireSuccess(sql.values.empty() ? DUCK(query)(handle_, sql.text.c_str(), &result_)
                                      : DUCK(execute_prepared)(prepared_, &result_));
  }

  void stream(const BoundSql& sql) {
    prepare(sql);
    requireSuccess(DUCK(execute_prepared_streaming)(prepared_, &result_));
  }

  /// If planning fails, a plain run gives the error with its type.
  void runOncePlanned(const BoundSql& sql, bool streams, const std::function<void()>& onPlanned) {
    if (isOneStatement(sql.text) &&
        DUCK(prepare)(handle_, sql.text.c_str(), &prepared_) == DuckDBSuccess) {
      bindValues(sql);
      duckdb_pending_result pending = nullptr;
      const auto plan = streams ? DUCK(pending_prepared_streaming) : DUCK(pending_prepared);
      const duckdb_state state = plan(prepared_, &pending);
      const auto owned = duck::own(pending, DUCK(destroy_pending));
      if (state == DuckDBSuccess) {
        onPlanned();
        return requireSuccess(DUCK(execute_pending)(pending, &result_));
      }
    }
    DUCK(destroy_prepare)(&prepared_);
    run(sql);
  }

  bool isOneStatement(const std::string& sql) {
    duckdb_extracted_statements statements = nullptr;
    const idx_t count = DUCK(extract_statements)(handle_, sql.c_str(), &statements);
    DUCK(destroy_extracted)(&statements);
    return count <= 1;
  }

  /// Null at the end.
  duck::Unique<duckdb_data_chunk> fetch() {
    // A change that has been made must not seem to have failed.
    if (DUCK(result_statement_type)(result_) == DUCKDB_STATEMENT_TYPE_SELECT) stop_.check();
    auto chunk = duck::own(DUCK(fetch_chunk)(result_), DUCK(destroy_data_chunk));
    if (DUCK(result_error)(&result_) != nullptr) requireSuccess(DuckDBError);
    return chunk;
  }

  ArrowRows take(uint64_t mostBytes, bool& atEnd) {
    ArrowRows rows{.schema = arrow().schema()};
    rows.typeNames = arrow().typeNames(*rows.schema);
    const bool takesAll =
        mostBytes == UINT64_MAX || std::ranges::count(rows.typeNames, "INTERVAL") > 0;
    for (uint64_t bytes = 0; bytes < mostBytes && !atEnd;) {
      const auto chunk = fetch();
      atEnd = !chunk;
      if (chunk) rows.batches.push_back(arrow().batch(chunk.get()));
      if (chunk && !takesAll) bytes += bytesOf(*rows.schema, *rows.batches.back());
    }
    arrow().standardizeIntervals(rows);
    return rows;
  }

  duckdb_result& result() { return result_; }

  const ResultArrow& arrow() {
    if (!arrow_) arrow_.emplace(result_, state_.database->handle_.get());
    return *arrow_;
  }

 private:
  void bindValues(const BoundSql& sql) {
    idx_t number = 0;
    for (const std::string& value : sql.values) {
      if (DUCK(bind_varchar_length)(prepared_, ++number, value.data(), value.size()) !=
          DuckDBSuccess) {
        throw InputError("A parameter is not UTF-8 text");
      }
    }
  }

  void requireSuccess(duckdb_state state) {
    if (state != DuckDBSuccess)
      fail(DUCK(result_error_type)(&result_), DUCK(result_error)(&result_));
  }

  [[noreturn]] void fail(duckdb_error_type type, const char* text) {
    const std::string message =
        withoutCredentials(forUsers(text != nullptr ? text : "DuckDB failed"), sql_);
    if (type == DUCKDB_ERROR_FATAL && !state_.database->broken_.exchange(true)) {
      DUCK(query)(handle_, "PRAGMA disable_checkpoint_on_shutdown", nullptr);
    }
    static constexpr std::array kHarmless{
        DUCKDB_ERROR_BINDER,     DUCKDB_ERROR_CATALOG,
        DUCKDB_ERROR_CONNECTION, DUCKDB_ERROR_PARAMETER_NOT_ALLOWED,
        DUCKDB_ERROR_PARSER,     DUCKDB_ERROR_PERMISSION};
    if (std::ranges::count(kHarmless, type) == 0) connection_.hasFailed = true;
    stop_.check();
    state_.borrower.rethrowFailure();
    // DuckDB would advise a download. The type of this error varies with what needed the extension.
    if (message.find("INSTALL httpfs") != std::string::npos) connection_.requireHttpfs();
    switch (type) {
      case DUCKDB_ERROR_OUT_OF_MEMORY:
        throw OutOfMemoryError(message);
      case DUCKDB_ERROR_CONSTRAINT:
        throw ConstraintError(message);
      case DUCKDB_ERROR_IO:
        throw FileError(withRemedy(message));
      case DUCKDB_ERROR_CONVERSION:
      case DUCKDB_ERROR_OUT_OF_RANGE:
      case DUCKDB_ERROR_DIVIDE_BY_ZERO:
        throw ExecutionError(message);
      case DUCKDB_ERROR_CATALOG:
        if (!Borrower::missingTable().empty()) {
          throw MissingTableError(message, Borrower::missingTable());
        }
        [[fallthrough]];
      default:
        throw InputError(message);
    }
  }

  Connection& connection_;
  std::string sql_;
  State& state_;
  duckdb_connection handle_;
  const StopToken& stop_;
  duckdb_prepared_statement prepared_ = nullptr;
  duckdb_result result_{};
  std::optional<ResultArrow> arrow_;
  std::atomic<bool> finished_ = false;
  std::thread canceller_;
  std::optional<StopToken::Callback> onStop_;
};

Connection::Connection(std::shared_ptr<Database> database, Lender lender)
    : state_(std::make_unique<State>(std::move(database), std::move(lender))) {}

Connection::~Connection() = default;

void Connection::execute(const BoundSql& sql, const StopToken& stop) {
  Call(*this, sql, stop).run(sql);
}

bool Connection::tryExecute(const std::string& sql) noexcept {
  try {
    execute(sql, StopToken());
    return true;
  } catch (const std::exception&) {
    return false;
  }
}

bool Connection::tryCreateView(const char* name, ArrowArrayStream& rows) {
  return DUCK(arrow_scan)(state_->handle.get(), name,
                          reinterpret_cast<duckdb_arrow_stream>(&rows)) == DuckDBSuccess;
}

void Connection::check(const std::string& sql, const StopToken& stop) {
  // A PIVOT becomes several statements, of which the last binds only once the others have run.
  if (Call call(*this, sql, stop); call.isOneStatement(sql)) call.prepare(sql);
}

ArrowRows Connection::query(const BoundSql& sql, const StopToken& stop,
                            const std::function<void()>& onPlanned) {
  Call call(*this, sql, stop);
  onPlanned ? call.runOncePlanned(sql, false, onPlanned) : call.run(sql);
  if (DUCK(result_return_type)(call.result()) != DUCKDB_RESULT_TYPE_QUERY_RESULT) {
    // duckdb_rows_changed leaves out CREATE TABLE AS.
    const auto count = call.fetch();
    if (!count || DUCK(column_type)(&call.result(), 0) != DUCKDB_TYPE_BIGINT) return {};
    return {.rowsChanged = *static_cast<int64_t*>(
                DUCK(vector_get_data)(DUCK(data_chunk_get_vector)(count.get(), 0)))};
  }

  bool atEnd = false;
  return call.take(UINT64_MAX, atEnd);
}

TextRows Connection::queryText(const BoundSql& sql, const StopToken& stop) {
  Call call(*this, sql, stop);
  call.run(sql);
  TextRows rows;
  while (const auto chunk = call.fetch()) {
    const size_t first = rows.size();
    rows.resize(first + DUCK(data_chunk_get_size)(chunk.get()));
    for (idx_t i = 0; i < DUCK(column_count)(&call.result()); ++i) {
      if (DUCK(column_type)(&call.result(), i) != DUCKDB_TYPE_VARCHAR) {
        throw InputError(concat("Expected text from DuckDB for ", sql.text));
      }
      duckdb_vector column = DUCK(data_chunk_get_vector)(chunk.get(), i);
      auto* cells = static_cast<duckdb_string_t*>(DUCK(vector_get_data)(column));
      const uint64_t* validity = DUCK(vector_get_validity)(column);
      for (size_t row = 0; first + row < rows.size(); ++row) {
        std::string& text = rows[first + row].emplace_back();
        if (!duck::isValid(validity, row)) continue;
        text.assign(DUCK(string_t_data)(&cells[row]), DUCK(string_t_length)(cells[row]));
      }
    }
  }
  return rows;
}

void Connection::trackProgress() {
  if (tryExecute("SET enable_progress_bar_print = false"))
    tryExecute("SET enable_progress_bar = true");
}

std::optional<double> Connection::progress() const {
  const double percent = DUCK(query_progress)(state_->handle.get()).percentage;
  return percent > 0 ? std::optional(percent / 100) : std::nullopt;
}

void Connection::lockAttachedFiles() {
  std::map<std::string, bool> files;
  for (const auto& row :
       queryText("SELECT path, readonly::VARCHAR FROM system.main.duckdb_databases() "
                 "WHERE type = 'duckdb' AND path <> ''",
                 StopToken())) {
    files[row[0]] = row[1] == "true";
  }
  state_->database->lockFiles(files);
}

void Connection::requireHttpfs() {
  std::atomic<bool>& isLoaded = state_->database->hasHttpfs_;
  if (!isLoaded && !httpfs().load(handle()))
    throw InputError("Remote files are out of reach, since enable_external_access is off");
  isLoaded = true;
}

bool Connection::tryHttpfs() {
  try {
    requireHttpfs();
    return true;
  } catch (const InputError&) {
    return false;
  }
}

std::shared_ptr<Connection> Connection::twin(Lender lender) const {
  auto other = std::make_shared<Connection>(state_->database, std::move(lender));
  httpfs().copySettings(handle(), other->handle());
  return other;
}

const Database& Connection::database() const { return *state_->database; }

duckdb_connection Connection::handle() const { return state_->handle.get(); }

Cursor::Cursor(Connection& connection, const BoundSql& sql, const StopToken& stop,
               const std::function<void()>& onPlanned)
    : call_(std::make_unique<Connection::Call>(connection, sql, stop)) {
  onPlanned ? call_->runOncePlanned(sql, true, onPlanned) : call_->stream(sql);
}

Cursor::~Cursor() = default;

ArrowRows Cursor::take(uint64_t bytes) { return call_->take(bytes, atEnd_); }

Owned<ArrowSchema> Cursor::schema() { return call_->arrow().schema(); }

Owned<ArrowArray> Cursor::next() {
  const auto chunk = call_->fetch();
  return chunk ? call_->arrow().batch(chunk.get()) : Owned<ArrowArray>();
}

}  // namespace kiln
