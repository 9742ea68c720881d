#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "kiln/ArrowDevice.h"
#include "kiln/Error.h"
#include "kiln/UserCode.h"

namespace kiln {

namespace bench {
struct QueryTraffic;
struct Report;
struct TimingOptions;
}  // namespace bench

struct SessionOptions {
  std::string target = "auto";    ///< "auto", "cpu", "gpu" or "gpu:N".
  unsigned threads = 0;           ///< 0 for every core.
  uint64_t memoryLimitBytes = 0;  ///< 0 for most of what the device has free.
  std::string database;           ///< A DuckDB file; empty for one in memory.
  /// Called while columns load; `rowsTotal` is 0 when unknown.
  std::function<void(std::string_view table, uint64_t rowsDone, uint64_t rowsTotal, bool finished)>
      onLoadProgress;
  /// In every CSV file that the session writes, keeps spreadsheets from running text as formulas.
  bool safeCsv = false;
  /// Opens `database`, which must exist, so that no statement can change it. Other processes may
  /// then read it too. Temporary tables and COPY TO still work.
  bool readOnly = false;
  /// DuckDB's settings by name, as the database starts with them. `threads` and `memory_limit` hold
  /// for Kiln too. Sessions that share a file must agree on these and on `readOnly`.
  std::map<std::string, std::string> settings;
  /// Gives `Session::progress` a share for statements in DuckDB too, which slows them a little.
  bool tracksProgress = false;
};

/// What a session is doing.
struct StatementProgress {
  enum class Stage : uint8_t { Idle, Preparing, Loading, Running, InDuckDb };
  Stage stage = Stage::Idle;
  std::string text;             ///< For people, such as "Loading lineitem, 1.2 million rows".
  std::optional<double> share;  ///< Of this stage, from 0 to 1, where that is known.
};

/// A statement names a table that does not exist.
class MissingTableError : public InputError {
 public:
  MissingTableError(const std::string& message, std::string table)
      : InputError(message), table_(std::make_shared<std::string>(std::move(table))) {}
  const std::string& table() const { return *table_; }

 private:
  std::shared_ptr<const std::string> table_;
};

class ColumnSource;
class Runtime;

/// Rows that SQL can read as a table. Copies share them, and their buffers are never copied, so
/// nothing may write to those while any copy, or a session that was given one, uses them.
class SessionTable {
 public:
  /// Reads `rows`, a stream of struct arrays, to its end.
  /// @throws InputError  It fails or is malformed.
  explicit SessionTable(Owned<ArrowArrayStream> rows);
  /// Rows in a GPU's memory are copied within it, and encoded there.
  explicit SessionTable(Owned<ArrowDeviceArrayStream> rows);
  /// Likewise for one struct array, which stays the caller's.
  SessionTable(Owned<ArrowSchema> schema, const ArrowDeviceArray& rows);

  /// For a stream that makes its batches as it goes, which need not fit in memory. Each is encoded
  /// or copied as it comes, and all but the first 32 MiB go to temporary files.
  /// @throws InputError, OutOfMemoryError
  static SessionTable spool(Owned<ArrowArrayStream> rows);

  /// These two are for Kiln's own use.
  explicit SessionTable(std::shared_ptr<ColumnSource> source) : source_(std::move(source)) {}
  const std::shared_ptr<ColumnSource>& source() const { return source_; }

 private:
  std::shared_ptr<ColumnSource> source_;
};

/// The value of a `?`, `$1` or `$name`: `CAST(text AS type)`.
struct SqlParameter {
  std::optional<std::string> text;  ///< Nothing for NULL.
  std::string type;  ///< SQL, so never from a stranger. If empty, the statement decides.
  std::string name;  ///< Empty for one that goes by its position.
};

/// Who runs a query. Other statements run in DuckDB; but the query in a CREATE TABLE AS, INSERT or
/// COPY is Kiln's whenever Kiln can run it, unless the executor is `DuckDb`.
enum class Executor : uint8_t {
  Auto,    ///< Kiln if it can, and otherwise DuckDB; see `Result::fallbackReason`.
  Native,  ///< Kiln, which may delegate, or an `UnsupportedError`.
  DuckDb,  ///< DuckDB, with its full optimizer: a baseline.
  Strict,  ///< As `Native`, but it delegates nothing.
};

struct QueryOptions {
  Executor executor = Executor::Auto;
  double timeoutSeconds = 0;  ///< 0 for none.
  std::stop_token stop;       ///< Interrupts this call alone.
  std::vector<SqlParameter> parameters;
  std::map<std::string, SessionTable> tables;  ///< Registered for this statement alone.
  /// Leaves a native query's rows on the device, as exactly one batch; see `Result::gpu`.
  bool onDevice = false;
};

struct ExplainOptions {
  enum class Emit : uint8_t { Plan, Ir, Ptx };
  Emit emit = Emit::Plan;
  bool analyze = false;  ///< Run the query, and add rows and times to the plan.
  std::string arch;      ///< Such as "sm_90", present or not. Empty for the session's device.
  double timeoutSeconds = 0;
  std::stop_token stop;  ///< Like the next two, as in `QueryOptions`.
  std::vector<SqlParameter> parameters;
  std::map<std::string, SessionTable> tables;
  bool counters = false;  ///< With `analyze`, on a GPU: add each pipeline's hardware counters.
};

/// The rows that `Session::stream` has yet to give. They keep its database open. Thread-safe.
class MoreRows {
 public:
  virtual ~MoreRows() = default;

  /// The next batch; empty at the end.
  /// @throws Error  As `Session::execute` would have. Every later call throws it again.
  virtual Owned<ArrowArray> next() = 0;
  /// Computes all that is left now, and keeps it in temporary files if it is large.
  virtual void computeAll() = 0;
  /// The rows of the whole result. Unless the plan tells, that takes `computeAll`.
  virtual uint64_t totalRows() = 0;
};

/// A statement's outcome. It owns its memory and may outlive its session.
struct Result {
  Owned<ArrowSchema> schema;               ///< A struct; empty if the statement returns no rows.
  std::vector<Owned<ArrowArray>> batches;  ///< Struct arrays of `schema`.
  std::vector<std::string> typeNames;      ///< The SQL type of each column.
  int gpu = -1;                            ///< Where the batches' buffers are; -1 for the host.
  int64_t rowsChanged = -1;                ///< Written or deleted; -1 where that has no meaning.

  bool native = false;         ///< Whether Kiln's kernels computed it.
  std::string device;          ///< If so, where: see `Session::deviceName`.
  std::string fallbackReason;  ///< Why a query ran in DuckDB under `Executor::Auto`.
  std::string notice;          ///< Says so if a query too large for the GPU ran on the CPU.
  double loadMs = 0;           ///< Spent reading columns and copying them to the device.
  double compileMs = 0;        ///< Spent planning and compiling; 0 when the plan was cached.

  /// The expressions of a native query that DuckDB worked out.
  std::vector<std::string> delegated;

  /// It is of an EXPLAIN: each row's second column is text to be shown as it is.
  bool isExplanation = false;

  std::shared_ptr<MoreRows> more;  ///< The rows after `batches`, if any; see `Session::stream`.
};

/// The rows in the types that every Arrow library reads, where a `Result` may hold DuckDB's
/// extension types: BOOLEAN as bits, and HUGEINT as decimal128(38, 0).
/// @throws ExecutionError  A HUGEINT has 39 digits.
/// @throws InputError  The rows are on a GPU.
Owned<ArrowArrayStream> toArrowStream(Result result);

/// Runs SQL, with DuckDB's dialect and semantics, on one device.
///
/// Thread safety: any thread may call any method at any time. In a process that was forked after
/// any session had been opened, every call throws `DeviceError`.
class Session {
 public:
  /// @throws DeviceError  The target does not exist.
  /// @throws InputError  An option is malformed, or the database cannot be opened.
  explicit Session(SessionOptions options = {});
  /// Shares the runtime's device, memory limit and tables, in place of those that `options` give: a
  /// table that either registers from memory is the other's too, with its resident columns.
  explicit Session(const Runtime& runtime, SessionOptions options = {});
  Session(Session&&) noexcept;
  Session& operator=(Session&&) noexcept;
  ~Session();

  /// Another session with the same database, device and resident columns, and the tables registered
  /// from memory. Its transaction, temporary tables, settings and registered files are its own.
  /// Either may outlive the other.
  Session connect() const;

  /// Such as "GPU 0 (NVIDIA H100 80GB HBM3)" or "CPU (16 threads)". The target "auto" begins on the
  /// CPU and moves to a GPU once there is enough work; this call, like `explain`, moves it now.
  std::string deviceName() const;

  /// The most that columns and working memory have taken of the device's memory at once.
  uint64_t peakMemoryBytes() const;

  /// Names a Parquet, CSV, JSON or Arrow file, or a folder or glob of them, by a path or a URL. A
  /// file that changes is read again.
  void registerFile(std::string_view table, std::string_view path);

  /// Names rows as a temporary, read-only table, in place of what was registered under that name.
  /// @throws InputError  They have no column, or a temporary table of that name exists.
  void registerTable(std::string_view table, const SessionTable& rows);

  /// The same, but only this session sees it, in place of any shared table of that name.
  void registerOwnTable(std::string_view table, const SessionTable& rows);

  /// Removes a registered file or table. Queries that are running keep it.
  /// @throws InputError  Nothing is registered under that name.
  void unregister(std::string_view table);

  /// As `Runtime`'s, for the SQL of all sessions on this database.
  /// @throws InputError  Also if SQL has a function of that name, but for one of the same types
  ///         that was registered.
  void registerFunction(const BitcodeFunction& function);
  void registerAggregate(const BitcodeAggregate& aggregate);

  /// Runs one statement to completion.
  /// @throws InputError, UnsupportedError, ExecutionError, InterruptedError, DeviceError
  ///         The session stays usable.
  Result execute(std::string_view statement, const QueryOptions& options = {});

  /// The same, but a query with many rows returns with the first, and `Result::more` computes the
  /// others as they are read. They are those of the tables as they are now. `options.stop` and
  /// `interrupt` reach them too. With a timeout, all are computed before this returns.
  Result stream(std::string_view statement, const QueryOptions& options = {});

  /// `execute` and `stream` for a `substrait.Plan`, as binary or as JSON; see docs/substrait.md.
  /// Its tables are those that SQL sees, and its dynamic parameters go by their position.
  /// @throws UnsupportedError  Kiln cannot run it. It never falls back.
  Result executeSubstrait(std::string_view plan, const QueryOptions& options = {});
  Result streamSubstrait(std::string_view plan, const QueryOptions& options = {});

  /// Says which statements `execute` is given next, in order and with no parameters. While one
  /// runs, the queries that follow it are loaded and compiled. Only their times change.
  void prepareAhead(std::vector<std::string> statements);

  /// Describes how Kiln runs a query.
  /// @throws UnsupportedError  It would fall back; the message says why.
  std::string explain(std::string_view query, const ExplainOptions& options = {});
  std::string explainSubstrait(std::string_view plan, const ExplainOptions& options = {});

  /// Times each pipeline of a query over many runs; see kiln/bench/Harness.h.
  /// @throws UnsupportedError  It would fall back.
  bench::Report benchmark(std::string_view query, const bench::TimingOptions& options);

  /// Runs a query with kernels that count what they ask of memory; see kiln/bench/Floor.h.
  /// @throws UnsupportedError  It would fall back.
  bench::QueryTraffic traffic(std::string_view query);

  /// How far the statement that began last has come. It never waits for that statement, so another
  /// thread can poll it. A result with rows yet to be computed counts as running.
  StatementProgress progress() const;

  /// Makes every call that is running now throw `InterruptedError`. Not for a signal handler.
  void interrupt();

  /// The same `batches` with every column as utf8, spelled as `CAST(x AS VARCHAR)` spells it.
  /// @param asJson  By column, whether to spell it as `to_json(x)` does instead.
  Result toText(Result result, const std::vector<bool>& asJson = {});

  /// Writes the format that the extension names: see docs/formats.md. On failure an older file of
  /// that name is kept.
  void write(Result result, std::string_view path);

 private:
  struct State;
  explicit Session(std::shared_ptr<State> state);

  std::shared_ptr<State> state_;
};

struct Script {
  std::vector<std::string> statements;  ///< Those that end in a semicolon, without it.
  std::string rest;                     ///< What follows, unless only blanks and comments.
  std::vector<size_t> lines;            ///< Where each statement, and then `rest`, begins; from 1.
};

/// Splits SQL at the semicolons outside strings, quoted names and comments.
Script splitScript(std::string_view sql);

struct ScriptError {
  size_t line = 0;      ///< That the message points to; or else the statement's first.
  std::string message;  ///< Its "LINE n:", if any, counts from the top of the script.
};

/// Places the message of a statement that begins on `firstLine` of a script.
ScriptError placeInScript(std::string_view message, size_t firstLine);

/// A statement's parameters, each once: "1", "2" and so on, or their names in lower case.
/// @throws InputError  It has both kinds.
std::vector<std::string> parameterNames(std::string_view statement);

}  // namespace kiln
