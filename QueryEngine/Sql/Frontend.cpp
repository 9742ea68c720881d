#include "QueryEngine/Sql/Frontend.h"

#include <algorithm>
#include <chrono>

#include "QueryEngine/Import/DuckDbPlan/PlanTranslator.h"
#include "QueryEngine/Sql/Output/WriteFiles.h"
#include "QueryEngine/Sql/StandIns.h"
#include "Shared/Text.h"
#include "Shared/Unsupported.h"
#include "kiln/Error.h"

namespace kiln {
namespace {

/// These make operators that do not serialise, take an empty stand-in at its word, or decide what
/// Kiln decides itself.
constexpr std::string_view kUnwantedOptimizers =
    "compressed_materialization,late_materialization,statistics_propagation,join_filter_pushdown,"
    "column_lifetime,build_side_probe_side,unused_columns,top_n_window_elimination,"
    "window_self_join,row_group_pruner,sampling_pushdown,in_clause";

/// Runs a statement when it goes out of scope.
class Cleanup {
 public:
  Cleanup(Connection& connection, std::string sql)
      : connection_(connection), sql_(std::move(sql)) {}
  Cleanup(const Cleanup&) = delete;
  Cleanup& operator=(const Cleanup&) = delete;
  ~Cleanup() { connection_.tryExecute(sql_); }

 private:
  Connection& connection_;
  std::string sql_;
};

void nameOutputs(Plan& plan, const std::vector<SqlColumn>& columns) {
  if (columns.size() != plan.outputs.size()) {
    throw UnsupportedError("DuckDB's plan does not have the columns of its result");
  }
  for (size_t i = 0; i < columns.size(); ++i) {
    const Type& type = plan.columns[plan.outputs[i].column].type;
    if (type.id() == TypeId::Other ||
        (type.id() != TypeId::Enum && type.name() != columns[i].type)) {
      const bool isCollated = type.name().starts_with("VARCHAR ");  // DESCRIBE does not say.
      throw notSupported("the column ", columns[i].name, " of type ",
                         isCollated ? type.name() : columns[i].type);
    }
    plan.outputs[i].name = columns[i].name;
  }
}

/// What DuckDB gives for a PRAGMA or CALL that has no result.
bool isOnlySuccess(const ArrowRows& rows) {
  return rows.schema->n_children == 1 && rows.batches.empty() &&
         std::string_view(rows.schema->children[0]->name) == "Success";
}

/// What DuckDB gives for a statement that writes rows.
int64_t countIn(const ArrowRows& rows) {
  if (rows.schema->n_children != 1 || rows.batches.size() != 1 || rows.batches[0]->length != 1 ||
      std::string_view(rows.schema->children[0]->format) != "l") {
    return -1;
  }
  return *static_cast<const int64_t*>(rows.batches[0]->children[0]->buffers[1]);
}

}  // namespace

Frontend::Frontend(const std::string& database, unsigned threads, bool safeCsv)
    : database_(std::make_shared<Database>(database, threads)),
      connection_(std::make_shared<Connection>(database_)),
      settingsConnection_(database_),
      scratch_(threads),
      catalog_(connection_, !database.empty()),
      tables_(database_, connection_, scratch_),
      parquetScans_(*connection_, catalog_),
      fileTables_(*connection_, catalog_, scratch_, parquetScans_),
      arrowTables_(*connection_, catalog_, threads),
      safeCsv_(safeCsv) {
  scratch_.openEarly();
  settingsConnection_.execute("SET GLOBAL enable_external_file_cache = false", StopToken());
}

BoundQuery Frontend::bind(const Statement& query, const StopToken& stop) {
  fileTables_.refresh(query, stop);
  const std::optional<Statement> rewritten = fileTables_.withCsvOptions(query, stop);
  const std::optional<Statement> checked =
      parquetScans_.check(rewritten ? *rewritten : query, stop);
  const Statement& meant = checked ? *checked : rewritten ? *rewritten : query;
  arrowTables_.beforeBinding(meant, stop);
  try {
    return translate(meant, stop);
  } catch (const Error& error) {
    stop.check();
    // If the query is at fault, DuckDB says so best about its very text.
    connection_->check(meant.text(), stop);
    throw UnsupportedError(error.what());
  }
}

BoundQuery Frontend::translate(const Statement& query, const StopToken& stop) {
  const Settings& settings = catalog_.settings(stop);
  if (!settings.whyNotNative.empty()) throw UnsupportedError(settings.whyNotNative);
  scratch_.setCalendar(settings.timeZone, settings.calendar);

  Dependencies dependencies = catalog_.dependencies(query.tokens(), stop);
  StandIns standIns(*connection_, catalog_, tables_, stop);
  const std::string sql = dependencies.mayReadCsv ? standIns.rewrite(query.text()) : query.text();
  TranslatedPlan translated = translatePlan(serializePlan(sql, stop));

  std::vector<SqlColumn> columns = describeQuery(sql, *connection_, stop);
  if (std::ranges::any_of(columns, StandIns::showsIn, &SqlColumn::name)) {
    columns = describeQuery(query.text(), *connection_, stop);
  }
  nameOutputs(translated.plan, columns);

  BoundQuery bound{.plan = std::move(translated.plan),
                   .timeZoneIsUtc = settings.timeZoneIsUtc(),
                   .reusable = dependencies.reusable,
                   .files = std::move(dependencies.files)};
  bound.files.add(standIns.files());
  const auto start = std::chrono::steady_clock::now();
  for (const TableReference& table : translated.tables) {
    if (table.isParquet()) {
      bound.tables.push_back(
          tables_.openParquet(table, bound.files, stop).tableFor(bound.plan, bound.tables.size()));
    } else if (TablePtr registered = arrowTables_.find(table)) {
      bound.tables.push_back(std::move(registered));
    } else if (const auto csv = standIns.find(table)) {
      bound.tables.push_back(tables_.openCsv(*csv, table.schema, stop));
    } else {
      bound.tables.push_back(tables_.openStored(table, settings, inTransaction_, stop));
    }
  }
  bound.loadMs =
      std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
  bound.references = std::move(translated.tables);
  return bound;
}

std::string Frontend::serializePlan(const std::string& query, const StopToken& stop) {
  const std::string& usersChoice = catalog_.settings(stop).disabledOptimizers;
  const auto disable = [](const std::string& optimizers) {
    return "SET disabled_optimizers = " + quoteString(optimizers);
  };
  const Cleanup restore(settingsConnection_, disable(usersChoice));
  settingsConnection_.execute(disable(concat(kUnwantedOptimizers, ',', usersChoice)), stop);
  // Without an alias, DuckDB names the column in time that grows with the square of the quotes.
  const std::string sql = concat("SELECT system.main.json_serialize_plan(", quoteString(query),
                                 ", optimize := true, skip_null := true) AS plan");
  return std::move(connection_->queryText(sql, stop).at(0).at(0));
}

void Frontend::outdate(const Statement& statement) {
  if (statement.onlyReads()) return;
  catalog_.outdate(statement);
  tables_.outdate(statement);
}

ArrowRows Frontend::endTransaction(const Statement& statement, const StopToken& stop) {
  stop.check();
  outdate(statement);
  const StopToken never;  // After an interrupt, nothing would tell how the transaction ended.
  connection_->check(statement.text(), never);
  bool commits = statement.verb() == "commit" || statement.verb() == "end";
  try {
    connection_->execute("SELECT 1", never);
  } catch (const Error&) {
    commits = false;  // DuckDB rolls a failed transaction back, and says nothing.
  }
  inTransaction_ = false;
  try {
    connection_->execute(statement.text(), never);
  } catch (const Error&) {
    arrowTables_.endTransaction(false);
    throw;
  }
  arrowTables_.endTransaction(commits);
  return {};
}

ArrowRows Frontend::run(const Statement& statement, const StopToken& stop) {
  const std::string& verb = statement.verb();
  if (verb == "commit" || verb == "end" || verb == "rollback" || verb == "abort") {
    return endTransaction(statement, stop);
  }
  fileTables_.refresh(statement, stop);
  const std::optional<Statement> rewritten = fileTables_.withCsvOptions(statement, stop);
  if (!statement.onlyReads()) fileTables_.noteDefinitions(stop);
  arrowTables_.beforeRunning(statement, stop);
  outdate(statement);
  const std::optional<Statement> checked = parquetScans_.check(rewritten.value_or(statement), stop);
  ArrowRows rows = runWritingFiles(
      checked.value_or(rewritten.value_or(statement)),
      {[&](const std::string& sql) { return connection_->query(sql, stop); },
       [&](const std::string& sql) { return connection_->queryText(sql, stop); }, safeCsv_});
  arrowTables_.afterRunning(statement);

  if (verb == "begin" || verb == "start") {
    inTransaction_ = true;
    arrowTables_.beginTransaction();
  }
  const bool hasRows = statement.isQuery() || (statement.mayReturnRows() && !isOnlySuccess(rows));
  return hasRows ? std::move(rows) : ArrowRows{.rowsChanged = countIn(rows)};
}

ArrowRows Frontend::runWithRows(const Statement& statement, const std::vector<Field>& fields,
                                ArrowRows rows, const StopToken& stop) {
  const std::string table = "kiln_native_rows";
  const Cleanup drop(*connection_, "DROP TABLE IF EXISTS temp.main." + table);
  connection_->ingest(table, std::move(rows), stop);

  std::vector<SqlColumn> columns;
  columns.reserve(fields.size());
  for (const Field& field : fields) columns.push_back({field.name, field.type.name()});
  const Statement::Span query = statement.innerQuery().value();
  const std::string& text = statement.text();
  return run(Statement(concat(text.substr(0, query.begin), ' ', selectIngested(table, columns), ' ',
                              text.substr(query.end))),
             stop);
}

void Frontend::registerFile(const std::string& table, const std::string& path,
                            const StopToken& stop) {
  arrowTables_.remove(table);
  fileTables_.add(table, path, stop);
  if (inTransaction_) fileTables_.noteDefinitions(stop);
}

void Frontend::registerTable(const std::string& table, std::shared_ptr<ColumnSource> rows,
                             const StopToken& stop) {
  unregister(table, stop);
  arrowTables_.add(table, std::move(rows), stop);
}

bool Frontend::unregister(const std::string& table, const StopToken& stop) {
  return arrowTables_.remove(table) || fileTables_.remove(table, stop);
}

Scratch& Frontend::scratch(const StopToken& stop) {
  const Settings& settings = catalog_.settings(stop);
  scratch_.setCalendar(settings.timeZone, settings.calendar);
  return scratch_;
}

}  // namespace kiln
