#include "QueryEngine/DuckDb/Scratch.h"

#include <unistd.h>

#include <atomic>
#include <filesystem>

#include "QueryEngine/Arrow/ArrowExport.h"
#include "QueryEngine/DuckDb/ArrowStream.h"
#include "QueryEngine/DuckDb/ExprToSql.h"
#include "QueryEngine/DuckDb/Sources.h"
#include "QueryEngine/DuckDb/SqlColumns.h"
#include "QueryEngine/Plan/Expr.h"
#include "QueryEngine/Readers/FileWatch.h"
#include "QueryEngine/Storage/Table.h"
#include "Shared/Text.h"
#include "kiln/Error.h"

namespace kiln {
namespace {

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

void Scratch::withRows(ArrowRows rows, const StopToken& stop,
                       FunctionRef<void(Connection&, const std::string&)> use) {
  std::vector<SqlColumn> columns;
  for (int64_t i = 0; i < rows.schema->n_children; ++i) {
    columns.push_back({rows.schema->children[i]->name, ""});
  }
  Connection connection(database());
  connection.ingest(kRows, std::move(rows), stop);
  use(connection, selectIngested(kRows, columns));
}

}  // namespace kiln
