#include "QueryEngine/Sql/Scratch.h"

#include <unistd.h>

#include <atomic>
#include <filesystem>

#include "QueryEngine/Plan/Expr.h"
#include "QueryEngine/Sql/ArrowStream.h"
#include "QueryEngine/Sql/ExprToSql.h"
#include "QueryEngine/Sql/FileWatch.h"
#include "QueryEngine/Sql/Lexer.h"
#include "QueryEngine/Sql/Sources.h"
#include "QueryEngine/Sql/SqlColumns.h"
#include "QueryEngine/Storage/Table.h"
#include "Shared/ArrowExport.h"
#include "Shared/Text.h"
#include "kiln/Error.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;

constexpr const char* kRows = "kiln_rows";

/// The text of `entries` from `begin` on, as many as make a good batch; then one NULL.
Owned<ArrowArray> entryBatch(const Column& entries, uint64_t& begin) {
  constexpr size_t kBatchBytes = size_t{16} << 20;
  struct Buffers {
    std::vector<int32_t> offsets{0};
    std::string bytes;
    uint64_t validity = 0;
  };
  const auto buffers = std::make_shared<Buffers>();
  const bool isNullRow = begin == entries.rows();
  do {
    if (!isNullRow) buffers->bytes += toString(entries.at(begin), entries.type());
    buffers->offsets.push_back(static_cast<int32_t>(buffers->bytes.size()));
  } while (++begin < entries.rows() && buffers->bytes.size() < kBatchBytes);

  const auto rows = static_cast<int64_t>(buffers->offsets.size() - 1);
  std::vector<Owned<ArrowArray>> columns;
  columns.push_back(arrowColumn(
      TypeId::Varchar, rows, isNullRow ? 1 : 0,
      {isNullRow ? &buffers->validity : nullptr, buffers->offsets.data(), buffers->bytes.data()},
      buffers));
  return arrowBatch(rows, std::move(columns));
}

std::string outputFormat(const std::string& path) {
  const std::string extension = lowerCase(fs::path(path).extension().string());
  if (extension != ".parquet" && extension != ".csv" && extension != ".json") {
    throw InputError(
        concat("Cannot write ", path, ": its name must end in .parquet, .csv or .json"));
  }
  return extension.substr(1);
}

/// A name beside `target` that is removed again unless it is moved there.
class PendingFile {
 public:
  explicit PendingFile(const std::string& target) {
    std::error_code error;
    target_ = fs::weakly_canonical(target, error);
    if (error) target_ = target;
    static std::atomic<uint64_t> next = 0;
    path_ = target_.parent_path() / concat(".kiln-", getpid(), '-', next++, ".tmp");
  }
  PendingFile(const PendingFile&) = delete;
  PendingFile& operator=(const PendingFile&) = delete;
  ~PendingFile() {
    std::error_code ignored;
    fs::remove(path_, ignored);
  }

  std::string path() const { return path_.string(); }

  void commit() {
    std::error_code error;
    if (const fs::file_status old = fs::status(target_, error); fs::is_regular_file(old)) {
      fs::permissions(path_, old.permissions(), error);
    } else if (fs::exists(old)) {
      throw InputError("it is not a regular file");
    }
    fs::rename(path_, target_, error);
    if (error) throw InputError(error.message());
  }

 private:
  fs::path target_;
  fs::path path_;
};

}  // namespace

void Scratch::openEarly() {
  if (threads_ > 2) opening_ = std::async(std::launch::async, [this] { database(); });
}

std::shared_ptr<Database> Scratch::database() {
  const std::scoped_lock lock(mutex_);
  if (!database_) {
    const auto database = std::make_shared<Database>("", threads_);
    Connection connection(database);
    for (const char* setting :
         {"arrow_output_version = '1.5'",           // Decimals leave as narrow as they are stored.
          "parquet_metadata_cache = true",          // A file is opened once for each part.
          "enable_external_file_cache = false"}) {  // Kiln keeps what it has read.
      connection.execute(concat("SET GLOBAL ", setting), StopToken());
    }
    database_ = database;
  }
  if (appliedCalendar_ != wantedCalendar_) {
    Connection(database_).execute(wantedCalendar_, StopToken());
    appliedCalendar_ = wantedCalendar_;
  }
  return database_;
}

void Scratch::setCalendar(const std::string& timeZone, const std::string& calendar) {
  const std::scoped_lock lock(mutex_);
  wantedCalendar_ = concat("SET GLOBAL TimeZone = ", quoteString(timeZone),
                           "; SET GLOBAL Calendar = ", quoteString(calendar));
}

ColumnPtr Scratch::evaluate(const Expr& expr, const Column& entries, const StopToken& stop) {
  const std::string value = toSql(expr, concat("CAST(c0 AS ", entries.type().name(), ')'));
  const Field entry{"entry", TypeId::Varchar};
  ArrowRows rows{.schema = arrowSchema({&entry, 1})};
  for (uint64_t next = 0; next <= entries.rows();)
    rows.batches.push_back(entryBatch(entries, next));

  try {
    const auto connection = std::make_shared<Connection>(database());
    connection->ingest(kRows, std::move(rows), stop);
    StoredTable results{.sqlName = concat("(SELECT ", value, " AS result FROM ", kRows, ')'),
                        .schema = {{"result", expr.type}},
                        .onlyConnection = connection};
    Table table("dictionary", openStoredTable(std::move(results), stop).source);
    ThreadPool caller(1);
    const size_t field = 0;
    table.load({&field, 1}, caller, stop);
    return table.column(field);
  } catch (const Error& error) {
    stop.check();
    const std::string_view message = error.what();
    throw UnsupportedError(
        concat("DuckDB cannot work out ", expr.function,
               " for every value of the column: ", message.substr(0, message.find('\n'))));
  }
}

ArrowRows Scratch::toText(ArrowRows rows, const StopToken& stop) {
  std::vector<SqlColumn> columns;
  for (int64_t i = 0; i < rows.schema->n_children; ++i) {
    columns.push_back({rows.schema->children[i]->name, "VARCHAR"});
  }
  Connection connection(database());
  connection.ingest(kRows, std::move(rows), stop);
  return connection.query(selectIngested(kRows, columns), stop);
}

void Scratch::write(ArrowRows rows, const std::string& path, const StopToken& stop) {
  const std::string format = outputFormat(path);
  std::vector<SqlColumn> columns;
  for (int64_t i = 0; i < rows.schema->n_children; ++i) {
    const ArrowSchema& column = *rows.schema->children[i];
    // DuckDB would round these to DOUBLE.
    const bool isHuge = format == "parquet" && sqlTypeName(column, nullptr).ends_with("HUGEINT");
    columns.push_back({column.name, isHuge ? "DECIMAL(38,0)" : ""});
  }
  Connection connection(database());
  connection.ingest(kRows, std::move(rows), stop);
  try {
    PendingFile file(expandHome(path));
    connection.execute(concat("COPY (", selectIngested(kRows, columns), ") TO ",
                              quoteString(file.path()), " (FORMAT ", format, ')'),
                       stop);
    file.commit();
  } catch (const InputError& error) {
    throw InputError(concat("Cannot write ", path, ": ", error.what()));
  }
}

}  // namespace kiln
