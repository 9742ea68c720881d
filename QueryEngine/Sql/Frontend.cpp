#include "QueryEngine/Sql/Frontend.h"

#include <algorithm>
#include <boost/scope/scope_exit.hpp>

#include "QueryEngine/DuckDb/OrderedRows.h"
#include "QueryEngine/DuckDb/SqlFunctions.h"
#include "QueryEngine/Import/DuckDbPlan/PlanTranslator.h"
#include "QueryEngine/Optimizer/Optimizer.h"
#include "QueryEngine/Plan/Functions.h"
#include "QueryEngine/Plan/PlanDocument.h"
#include "QueryEngine/Readers/Credentials.h"
#include "QueryEngine/Readers/OnDemandSource.h"
#include "QueryEngine/Sql/OpenQuery.h"
#include "QueryEngine/Sql/Output/WriteFiles.h"
#include "QueryEngine/Sql/Parameters.h"
#include "QueryEngine/Sql/RemoteStatements.h"
#include "QueryEngine/Sql/SelectList.h"
#include "QueryEngine/Sql/StandIns.h"
#include "Shared/Forced.h"
#include "Shared/Text.h"
#include "Shared/Unsupported.h"
#include "kiln/Error.h"

namespace kiln {
namespace {

/// These make operators that do not serialise, take an empty stand-in at its word, or decide what
/// Kiln decides itself.
constexpr std::string_view kUnwantedOptimizers =
    "compressed_materialization,late_materialization,statistics_propagation,join_filter_pushdown,"
    "column_lifetime,unused_columns,top_n_window_elimination,"
    "window_self_join,row_group_pruner,sampling_pushdown,in_clause";
constexpr std::string_view kJoinSides = "build_side_probe_side";

constexpr std::string_view kCsvKey = "csv:";

/// DuckDB turns `FROM 'x.csv'` into a call of read_csv_auto, in every kind of statement and in
/// views and macros too. This macro hides that function, and so hands all those to Kiln's reader.
std::string csvMacro() {
  return "CREATE TEMP MACRO read_csv_auto(path) AS TABLE " +
         selectLentCsv(concat(quoteString(kCsvKey), " || path"));
}

/// The statement with its own calls of that function spelled so that they reach it.
Statement pastCsvMacro(const Statement& statement) {
  std::string text = statement.text();
  const Tokens& tokens = statement.tokens();
  for (size_t i = tokens.size(); i-- > 0;) {
    if (callsHiddenReader(tokens, i)) text.insert(tokens[i].begin, "system.main.");
  }
  return text.size() == statement.text().size() ? statement : statement.withText(text);
}

void nameOutputs(Plan& plan, const std::vector<SqlColumn>& columns, Causes& causes) {
  if (columns.size() != plan.outputs.size()) {
    throw UnsupportedError("DuckDB's plan does not have the columns of its result");
  }
  for (size_t i = 0; i < columns.size(); ++i) {
    const Type& type = plan.columns[plan.outputs[i].column].type;
    if (type.id() == TypeId::Other ||
        (type.id() != TypeId::Enum && !type.isNested() && type.name() != columns[i].type)) {
      const bool isCollated = type.name().starts_with("VARCHAR ");  // DESCRIBE does not say.
      causes.add(notSupported("the column ", columns[i].name, " of type ",
                              isCollated ? type.name() : columns[i].type));
    }
    plan.outputs[i].name = columns[i].name;
  }
}

void refuseWhatSettingsChange(const Plan& plan, const Settings& settings, bool isSeeded) {
  const auto sortsList = [](const Expr& part) {
    return part.function.ends_with("_sort") || part.function.ends_with("grade_up");
  };
  std::set<ColumnId> random;
  const auto spareEffect = [&](const Expr& part) {
    if (part.isCall(kEffectFunction)) random.erase(part.args[1]->column);
    return false;
  };
  forEachNode(plan, [&](const Node& node) {
    if (const auto* draw = node.as<Draw>())
      random.insert(draw->columns.begin(), draw->columns.end());
    forEachExpr(node, [&](const ExprPtr& expr) {
      contains(*expr, spareEffect);
      if (!settings.sortsAsUsual && contains(*expr, sortsList))
        throw notSupported("sorting a list under another default order");
    });
  });
  if (isSeeded && !random.empty()) throw notSupported("random values after setseed");
}

void fillInQuery(Plan& plan, const std::string& sql) {
  const auto text = [&](const ExprPtr& part) {
    return part->isCall("current_query") ? literal(sql, part->type) : nullptr;
  };
  forEachNode(plan, [&](Node& node) {
    forEachExpr(node, [&](ExprPtr& expr) { expr = rewrite(expr, text); });
  });
}

/// What DuckDB gives for a PRAGMA or CALL that has no result.
bool isOnlySuccess(const ArrowRows& rows) {
  return rows.schema && rows.schema->n_children == 1 && rows.batches.empty() &&
         std::string_view(rows.schema->children[0]->name) == "Success";
}

/// Whether rows that it has written cannot be taken back.
bool writesToPipe(const Statement& statement) {
  return statement.verb() == "copy" &&
         std::ranges::any_of(statement.tokens(), [](const Token& token) {
           return token.kind == Token::Kind::String &&
                  (token.text.starts_with("/dev/") || isPipe(token.text));
         });
}

bool mayChangeRows(const Statement& statement) {
  const auto changed = statement.tablesChanged();
  return !statement.copiesOut() &&
         (!changed || !changed->empty() || statement.verb() == "checkpoint");
}

}  // namespace

/// Readies the files and views that a statement reads, for as long as DuckDB works on it.
class Frontend::Reading {
 public:
  Reading(Frontend& owner, const Statement& original, ParquetScans::Use use, const StopToken& stop)
      : statement(pastCsvMacro(original)) {
    owner.statement_ = statement.identity();
    owner.remote_.begin(statement.identity());
    if (mayNeedHttpfs(statement)) owner.connection_->tryHttpfs();
    const bool runsOnce = owner.inTransaction_ || writesToPipe(statement);
    owner.csv_.begin(use == ParquetScans::Use::Run && runsOnce);
    owner.parquetScans_.forgetLastStatement(stop);
    if (!statement.mayReadTables()) return;
    owner.csv_.findFilesAs(owner.catalog_.settings(stop));
    dependencies = owner.catalog_.dependencies(statement.tokens(), stop);
    if (owner.registrations_.refresh(dependencies, stop)) {
      const FileWatch registered = std::move(dependencies.files);
      dependencies = owner.catalog_.dependencies(statement.tokens(), stop);
      dependencies.files.add(registered);
    }
    if (dependencies.mayBeRemote) owner.connection_->tryHttpfs();
    if (dependencies.namesCredentials) refuseToShowPaths(statement);
    if (auto checked = owner.parquetScans_.check(statement, stop, use))
      statement = std::move(*checked);
    dependencies.files.add(owner.parquetScans_.passedOver());

    if (!dependencies.needsHiddenReader) return;
    if (dependencies.namesCsvFile) {
      throw InputError(
          "A statement cannot name a CSV file by its path alone beside a stored view or macro that "
          "calls read_csv_auto. Write read_csv(...) for those");
    }
    owner.connection_->execute("DROP MACRO TABLE temp.main.read_csv_auto", stop);
    hidMacroOf_ = owner.connection_.get();
  }
  Reading(const Reading&) = delete;
  Reading& operator=(const Reading&) = delete;
  ~Reading() {
    if (hidMacroOf_ != nullptr) hidMacroOf_->tryExecute(csvMacro());
  }

  Statement statement;
  Dependencies dependencies;

 private:
  Connection* hidMacroOf_ = nullptr;
};

Frontend::Frontend(const std::string& database, unsigned threads, bool safeCsv,
                   std::shared_ptr<Registry> registry, const Database::Config& config)
    : Frontend(Database::open(database, threads, config), !database.empty(), safeCsv, registry,
               TableCache::makeShared(threads, registry)) {}

Frontend::Frontend(const Frontend& first, std::shared_ptr<Registry> registry)
    : Frontend(first.database_, first.isFile_, first.safeCsv_, std::move(registry),
               first.tables_.shared()) {}

Frontend::Frontend(std::shared_ptr<Database> database, bool isFile, bool safeCsv,
                   std::shared_ptr<Registry> registry,
                   const std::shared_ptr<TableCache::Shared>& shared)
    : database_(std::move(database)),
      connection_(std::make_shared<Connection>(
          database_, [this](const std::string& key,
                            const StopToken& stop) { return lend(key, stop).second; })),
      settingsConnection_(database_),
      scratch_(std::make_shared<Scratch>(database_->threads(),
                                         [this](std::shared_ptr<ColumnSource> rows) {
                                           innerRows_ = std::move(rows);
                                           return connection_;
                                         })),
      remote_(connection_),
      catalog_(connection_, isFile, database_->macroVersion()),
      tables_(database_, connection_, scratch_, shared, remote_),
      csv_(database_, remote_),
      parquetScans_(*connection_, catalog_, remote_),
      registry_(std::move(registry)),
      registrations_(*connection_, catalog_, parquetScans_, remote_, registry_),
      isFile_(isFile),
      safeCsv_(safeCsv) {
  scratch_->openEarly();
  connection_->execute(csvMacro(), StopToken());
  // With DuckDB's 1 MB, the threads that read a file for Kiln mostly wait for the first of them.
  connection_->tryExecute(concat("SET streaming_buffer_size = '", 4 * database_->threads(), "MB'"));
}

Frontend::Turn::Turn(Frontend& frontend, const Statement* statement, const StopToken& stop)
    : frontend_(frontend), lock_(lockOrStop(frontend.turn_, stop)) {
  if (frontend.openQuery_) frontend.openQuery_->setAside(stop);
  frontend.openQuery_ = nullptr;
  frontend.databaseLock_ =
      frontend.database_->lock(stop, statement != nullptr && mayChangeRows(*statement));
}

Frontend::Turn::~Turn() {
  frontend_.databaseLock_ = {};
  frontend_.keptRows_ = nullptr;
  frontend_.innerRows_ = nullptr;
}

void Frontend::letOthersRun(std::span<const TableReference> reading) {
  const auto isShared = [](const TableReference& table) {
    return !table.catalog.empty() && table.catalog != "temp";
  };
  if (!databaseLock_) return;
  if (std::ranges::any_of(reading, isShared)) keptRows_ = database_->keepRows();
  databaseLock_.unlock();
}

void Frontend::holdDatabase(const StopToken& stop) {
  const bool wasGivenUp = databaseLock_.mutex() != nullptr && !databaseLock_;
  if (wasGivenUp) databaseLock_ = database_->lock(stop, false);
}

std::pair<TablePtr, std::shared_ptr<ColumnSource>> Frontend::lend(const std::string& key,
                                                                  const StopToken& stop) {
  if (key == Scratch::kKey && innerRows_) return {nullptr, innerRows_};
  const RegistrationPtr entry = registrations_.findByKey(key);
  if (entry && dynamic_cast<OnDemandSource*>(entry->rows.get()) != nullptr) {
    const auto table = std::make_shared<Table>(entry->name, entry->rows);
    table->retire();  // So that no later query uses its plan.
    return {table, entry->rows};
  }
  if (entry && entry->rows) return {entry->table, entry->rows};
  if (!entry && !key.starts_with(kCsvKey)) throw InputError("These rows are no longer registered");
  if (bindsAhead_)
    throw UnsupportedError("A CSV file may be a pipe, and reading it may change its types");
  const std::string pattern = entry ? entry->pattern : quoteString(key.substr(kCsvKey.size()));
  return {csv_.open(pattern, entry ? entry : statement_.lock(), stop), csv_.rows(pattern)};
}

void Frontend::catchUp() {
  if (isAborted())
    throw InputError("TransactionContext Error: Current transaction is aborted (please ROLLBACK)");
  if (std::exchange(knownVersion_, *database_->version()) != knownVersion_) {
    catalog_.catchUp();  // Another connection was at work.
    tables_.outdateOwn();
  }
  tables_.catchUp(knownVersion_);
  tables_.dropChangedFiles();
  registrations_.followEngine();
  const std::set<std::string> noTables;
  if (database_->functions().follow(registry_->find(&noTables).functions)) noteChange();
}

void Frontend::noteChange() {
  const uint64_t version = (*database_->version())++;
  if (knownVersion_ == version) ++knownVersion_;
  tables_.noteChange(version);
}

void Frontend::failTransaction() {
  if (!inTransaction_) return;
  aborted_ = true;
  ++*database_->version();  // Now every query must fail, those with a cached plan too.
}

BoundQuery Frontend::bind(const Statement& query, const StopToken& stop, bool willFallBack) {
  holdDatabase(stop);
  catchUp();
  Reading reading(*this, query, ParquetScans::Use::Plan, stop);
  if (reading.dependencies.mayReadPipe)
    throw notSupported("a pipe, or a computed path, that DuckDB reads");
  const ParameterVariables variables(reading.statement, *connection_, stop);
  try {
    return translate(reading, stop);
  } catch (const Error& error) {
    stop.check();
    csv_.rethrowFailure();
    // If the query is at fault, DuckDB says so best about its very text.
    if (!willFallBack) connection_->check(overVariables(reading.statement), stop);
    if (query.replacePlan) throw;
    throw UnsupportedError(withoutCredentials(error.what(), query.text()));
  }
}

BoundQuery Frontend::bindAhead(const Statement& query, const StopToken& stop) {
  if (inTransaction_) throw UnsupportedError("A failure would end the transaction");
  bindsAhead_ = true;
  const boost::scope::scope_exit restore([this] { bindsAhead_ = false; });
  return bind(query, stop, true);
}

bool Frontend::isIndexLookup(const Statement& query, const StopToken& stop) {
  const std::optional<Statement::Lookup> lookup = query.asLookup();
  if (!lookup) return false;
  catchUp();
  return catalog_.hasIndexFor(*lookup, stop);
}

void Frontend::bindAndLoad(const Statement& query, bool willFallBack, const StopToken& stop,
                           FunctionRef<void(BoundQuery&)> load) {
  while (true) {
    BoundQuery bound = bind(query, stop, willFallBack);
    try {
      load(bound);
      return csv_.requireUnchanged();
    } catch (const InputError&) {
      if (csv_.haveWidened(false, stop)) continue;
      failTransaction();
      throw;
    }
  }
}

BoundQuery Frontend::translate(Reading& reading, const StopToken& stop) {
  const Settings& settings = catalog_.settings(stop);
  if (!settings.whyNotNative.empty()) throw UnsupportedError(settings.whyNotNative);
  scratch_->setCalendar(settings.timeZone, settings.calendar);

  const Statement& query = reading.statement;
  Dependencies& dependencies = reading.dependencies;
  StandIns standIns(*connection_, catalog_, tables_, stop);
  const std::string sql =
      overVariables(dependencies.callsTextReader ? standIns.rewrite(query) : query);
  TranslatedPlan translated = plan(sql, stop);
  if (dependencies.names.contains("setseed") && !std::exchange(isSeeded_, true)) noteChange();
  Causes causes;
  causes.attempt([&] { refuseWhatSettingsChange(translated.plan, settings, isSeeded_); });
  if (dependencies.names.contains("current_query")) fillInQuery(translated.plan, query.text());
  database_->functions().nameCalls(translated.plan);

  // Asking DuckDB for the names binds the query again, so not where its text and plan agree on
  // them.
  if (query.replacePlan) {
    query.replacePlan(translated.plan);
  } else if (!translated.aliases.empty() && translated.aliases == spelledNames(sql)) {
    for (size_t i = 0; i < translated.aliases.size(); ++i) {
      translated.plan.outputs[i].name = translated.aliases[i];
    }
  } else {
    std::vector<SqlColumn> columns = describeQuery(sql, *connection_, stop);
    if (std::ranges::any_of(columns, StandIns::showsIn, &SqlColumn::name)) {
      columns = describeQuery(overVariables(query), *connection_, stop);
    }
    nameOutputs(translated.plan, columns, causes);
  }

  BoundQuery bound{.plan = std::move(translated.plan),
                   .functions = database_->functions().all(),
                   .timeZone = settings.timeZone,
                   .isGregorian = settings.calendar == "gregorian",
                   .notice = csv_.notice()};
  scratch_->setFunctions(bound.functions);
  dependencies.files.add(standIns.files());
  csv_.addTo(dependencies);
  pruneColumns(bound.plan);  // Files ask which columns are used.
  addLackingColumns(bound.plan, causes);
  causes.throwIfAny();
  for (const TableReference& table : translated.tables) {
    if (table.isParquet()) {
      bound.tables.push_back(tables_.openParquet(table, bound.plan, bound.tables.size(),
                                                 dependencies.files, !bindsAhead_, stop));
    } else if (table.catalog.empty()) {
      bound.tables.push_back(lend(table.table, stop).first);
    } else if (const auto reader = standIns.find(table)) {
      bound.tables.push_back(
          tables_.openCall(*reader, table.schema, bound.plan, bound.tables.size(), settings));
    } else {
      bound.tables.push_back(tables_.openStored(table, settings, stop));
    }
  }
  bound.references = std::move(translated.tables);
  bound.hasEffects = hasEffects(bound.plan);
  bound.reusable = dependencies.reusable && !bound.hasEffects;
  bound.isCurrent = [files = std::move(dependencies.files), version = database_->version(),
                     known = knownVersion_, tables = bound.tables] {
    return *version == known && std::ranges::none_of(tables, &Table::isRetired) &&
           files.isCurrent();
  };
  return bound;
}

TranslatedPlan Frontend::plan(const std::string& query, const StopToken& stop) {
  // Kiln orders joins anew. DuckDB's order only shows it more subplans to share, and without that
  // step it cannot serialise a few.
  if (parquetScans_.hasHugeFooters() || isForced(Forced::JoinsAsWritten)) {
    try {
      return translatePlan(serializePlan(query, concat(kJoinSides, ",join_order"), stop));
    } catch (const UnsupportedError&) {
      stop.check();
    }
  }
  // A few lateral joins and ordinalities leave DuckDB with outdated types, which it trips over,
  // unless one step is left out or another is taken.
  std::string json;
  for (const std::string& unwanted :
       {std::string(kJoinSides), concat(kJoinSides, ",unnest_rewriter"), std::string()}) {
    json = serializePlan(query, unwanted, stop);
    if (!json.starts_with(R"({"error":true,"error_type":"internal")")) break;
  }
  return translatePlan(json);
}

std::string Frontend::serializePlan(const std::string& query, std::string_view unwanted,
                                    const StopToken& stop) {
  const std::string& usersChoice = catalog_.settings(stop).disabledOptimizers;
  const auto disable = [](const std::string& optimizers) {
    return "SET disabled_optimizers = " + quoteString(optimizers);
  };
  const boost::scope::scope_exit restore(
      [&] { settingsConnection_.tryExecute(disable(usersChoice)); });
  settingsConnection_.execute(disable(concat(kUnwantedOptimizers, ',', unwanted, ',', usersChoice)),
                              stop);
  // Without an alias, DuckDB names the column in time that grows with the square of the quotes.
  const std::string sql = concat("SELECT system.main.json_serialize_plan(", quoteString(query),
                                 ", optimize := true, skip_null := true) AS plan");
  std::string json = std::move(connection_->queryText(sql, stop).at(0).at(0));
  if (json.find(R"("type":"LOGICAL_PIVOT")") == std::string::npos) return json;

  // Up to this many columns of a PIVOT become aggregates with filters, and more an operator of
  // their own.
  const std::string setThreshold = "SET pivot_filter_threshold = ";
  const std::string usersThreshold = catalog_.settings(stop).pivotThreshold;
  const boost::scope::scope_exit restoreThreshold(
      [&] { connection_->tryExecute(setThreshold + usersThreshold); });
  connection_->execute(setThreshold + "512", stop);
  return std::move(connection_->queryText(sql, stop).at(0).at(0));
}

void Frontend::endTransaction(const Statement& statement, const StopToken& stop) {
  stop.check();
  if (knownVersion_ != *database_->version()) tables_.outdateOwn();
  noteChange();
  catalog_.outdate(statement);
  const StopToken never;  // After an interrupt, nothing would tell how the transaction ended.
  connection_->check(statement.text(), never);
  const bool aborted = isAborted();
  const bool commits = (statement.verb() == "commit" || statement.verb() == "end") && !aborted;
  inTransaction_ = remote_.hasOwnSecrets = false;
  catalog_.endTransaction();
  try {
    connection_->execute(aborted ? "ROLLBACK" : statement.text(), never);
  } catch (...) {
    tables_.endTransaction(false);
    tables_.outdateAll();  // A commit may fail after its changes are made.
    registrations_.endTransaction(false);
    throw;
  }
  tables_.endTransaction(commits);
  registrations_.endTransaction(commits);
  if (!commits) settingsConnection_.lockAttachedFiles();
}

StatementResult Frontend::run(const Statement& statement, const StopToken& stop, HowToRun how) {
  holdDatabase(stop);
  const std::string& verb = statement.verb();
  if (verb == "commit" || verb == "end" || verb == "rollback" || verb == "abort") {
    endTransaction(statement, stop);
    return {};
  }
  catchUp();
  if (asksForHttpfs(statement)) {
    connection_->requireHttpfs();
    return {};
  }
  remote_.hasOwnSecrets |= inTransaction_ && changesSecret(statement);
  if (statement.mentions("setseed") && !std::exchange(isSeeded_, true)) noteChange();
  if (!statement.onlyReads()) {
    noteChange();
    if (registrations_.beforeRunning(statement)) return {};
  }
  for (size_t i = 0; verb == "attach" && i < statement.tokens().size(); ++i) {
    if (statement.tokens()[i].kind != Token::Kind::String) continue;
    requireUnlockedHere(localPath(statement.tokens()[i].text), statement.mentions("read_only"));
    break;
  }

  while (true) {
    try {
      connection_->hasFailed = false;
      holdDatabase(stop);
      StatementResult result = runOnce(statement, stop, how);
      if (result.more && csv_.haveWidened(true, stop)) continue;
      if (!statement.onlyReads()) registrations_.afterRunning(statement);
      settle(statement, stop);
      return result;
    } catch (const Error& error) {
      if (connection_->hasFailed) failTransaction();
      stop.check();
      // A cast that fails may do so only for a type that a later row would have widened.
      const bool readOn = dynamic_cast<const ExecutionError*>(&error) != nullptr;
      if (inTransaction_ || writesToPipe(statement) || !csv_.haveWidened(readOn, stop)) {
        throw;
      }
    }
  }
}

StatementResult Frontend::runOnce(const Statement& original, const StopToken& stop, HowToRun how) {
  const Reading reading(*this, original, ParquetScans::Use::Run, stop);
  const Statement& statement = reading.statement;
  if (reading.dependencies.writesOtherTables) {
    noteChange();
    catalog_.outdateAll();
    tables_.outdateAll();
  }
  const Dependencies& dependencies = reading.dependencies;
  if (statement.verb() != "create" || statement.createsTable())
    database_->functions().refuseOrderedCalls(dependencies.orderedCalls);
  const bool overlaps = how.letsOthersRun && !dependencies.writesOtherTables &&
                        (statement.onlyReads() || statement.copiesOut());
  std::function<void()> onPlanned;
  if (overlaps) onPlanned = [this] { letOthersRun(); };
  if (overlaps && dependencies.mayReadPipe) std::exchange(onPlanned, nullptr)();  // It binds once.
  if (how.streams && onPlanned && statement.isQuery() && !dependencies.needsHiddenReader) {
    scratch(stop);
    return open(statement, stop);
  }

  const std::optional<Statement::Edit> edit = statement.asEdit();
  std::optional<TableEdit> located;
  if (edit && tables_.gainsByEdit(edit->table))
    located = locate(statement, *edit, dependencies, stop);
  if (!statement.onlyReads()) catalog_.outdate(statement);
  boost::scope::scope_exit outdate([&] { tables_.outdate(statement); }, located.has_value());
  if (!located && !statement.onlyReads() && !statement.copiesOut()) tables_.outdate(statement);

  // Bound values cost least, but DuckDB then binds twice, and takes none in PIVOT or RETURNING.
  const bool binds = (statement.changesRows() || how.bindsValues) &&
                     !reading.dependencies.mayReadPipe && !statement.mentions("pivot") &&
                     !statement.mentions("returning");
  std::optional<ParameterVariables> variables;
  if (!binds) variables.emplace(statement, *connection_, stop);
  const auto withValues = [&](const std::string& sql) -> BoundSql {
    if (!statement.hasValues()) return sql;
    return binds ? boundSql(statement.withText(sql)) : overVariables(statement.withText(sql));
  };
  StatementResult result{runWritingFiles(
      statement,
      {[&](const std::string& sql) { return connection_->query(withValues(sql), stop, onPlanned); },
       [&](const std::string& sql) { return connection_->queryText(withValues(sql), stop); },
       safeCsv_, reading.dependencies.mayReadPipe})};
  if (located) {
    int64_t found = 0;
    for (const auto& [block, rows] : located->rowsByBlock.value_or(std::map<uint64_t, uint64_t>()))
      found += static_cast<int64_t>(rows);
    if (found != result.rowsChanged) located->rowsByBlock.reset();
    tables_.noteEdit(edit->table, *located);
    outdate.set_active(false);
  }
  if (!statement.isQuery() && isOnlySuccess(result)) return {};
  result.notice = csv_.notice();
  return result;
}

StatementResult Frontend::open(const Statement& query, const StopToken& stop) {
  openQuery_ = std::make_shared<OpenQuery>(
      connection_, query, stop, [this] { letOthersRun(); }, isStreaming_);
  MoreBatches more = OpenQuery::reader(openQuery_);
  StatementResult result{openQuery_->firstRows(), csv_.notice()};
  if (isStreaming_) result.more = std::move(more);
  return result;
}

/// Asks which rows an UPDATE or a DELETE is about to change, if the answer is sure to hold.
TableEdit Frontend::locate(const Statement& statement, const Statement::Edit& edit,
                           const Dependencies& dependencies, const StopToken& stop) {
  TableEdit located{.deletes = statement.verb() == "delete", .columns = edit.columns};
  if (edit.rows.empty() || !dependencies.reusable ||
      std::ranges::any_of(dependencies.names, isVolatileFunction)) {
    return located;
  }
  const Statement counts = statement.withText(
      concat("SELECT (rowid // ", StoredRows::kBlockIds, ")::VARCHAR, count(*)::VARCHAR FROM ",
             edit.rows, "\nGROUP BY rowid // ", StoredRows::kBlockIds));
  try {
    std::map<uint64_t, uint64_t> rowsByBlock;
    for (const auto& row : connection_->queryText(boundSql(counts), stop)) {
      rowsByBlock[std::strtoull(row[0].c_str(), nullptr, 10)] = std::stoull(row[1]);
    }
    located.rowsByBlock = std::move(rowsByBlock);
  } catch (const Error&) {  // The statement itself says what is wrong.
    stop.check();
    connection_->hasFailed = false;
  }
  return located;
}

/// Follows up what a statement has done to the connection or the database.
void Frontend::settle(const Statement& statement, const StopToken& stop) {
  const std::string& verb = statement.verb();
  if (verb == "begin" || verb == "start") {
    aborted_ = false;
    inTransaction_ = true;
    tables_.beginTransaction();
    registrations_.beginTransaction();
  } else if (verb == "attach" || verb == "detach") {
    connection_->lockAttachedFiles();
  } else if ((verb == "set" || verb == "reset" || verb == "pragma") &&
             statement.names("temp_directory")) {
    const std::string chosen =
        connection_->queryText("SELECT system.main.current_setting('temp_directory')", stop)[0][0];
    if (chosen.empty() || chosen.find("/kiln-spill-") != std::string::npos) return;
    const std::string folder = database_->makeSpillFolder(verb == "reset" ? "" : localPath(chosen));
    connection_->execute("SET temp_directory = " + quoteString(folder), StopToken());
  }
}

StatementResult Frontend::runWithRows(const Statement& statement,
                                      std::shared_ptr<ColumnSource> rows, const StopToken& stop) {
  const Statement::Span query = statement.innerQuery().value();
  const std::string& text = statement.text();
  const bool asText =
      statement.copiesOut() && std::ranges::none_of(statement.tokens(), [&](const Token& token) {
        return token.begin >= query.end && lowerCase(token.text).ends_with("parquet");
      });
  const auto ordered =
      statement.storesInnerQuery() ? OrderedRows::lend(database_, rows, asText, stop) : nullptr;
  const Statement overRows = statement.withText(
      concat(text.substr(0, query.begin), ' ',
             ordered ? ordered->select() : selectLent(Scratch::kKey, rows->schema()), ' ',
             text.substr(query.end)));
  innerRows_ = std::move(rows);
  const boost::scope::scope_exit forget([this] { innerRows_.reset(); });
  try {
    return run(overRows, stop, {.letsOthersRun = true});
  } catch (const Error&) {
    if (ordered) ordered->rethrowFailure();
    throw;
  }
}

void Frontend::registerFile(const std::string& table, const std::string& path,
                            const StopToken& stop) {
  catchUp();
  noteChange();
  csv_.begin(false);
  remote_.begin(nullptr);
  registrations_.addFiles(table, path, stop);
}

void Frontend::registerTable(const std::string& table, std::shared_ptr<ColumnSource> rows,
                             const StopToken& stop, bool isShared) {
  catchUp();
  noteChange();
  registrations_.add(table, std::move(rows), isShared, stop);
}

void Frontend::registerFunction(const UserFunctionPtr& function) {
  catchUp();
  noteChange();
  database_->functions().declare(function);
  registry_->setFunction(function);
}

Frontend::StatementTables::StatementTables(Frontend& frontend, const LentTables& tables,
                                           const StopToken& stop)
    : StatementTables(frontend.registrations_) {  // So that a failure below runs the destructor.
  if (!tables.empty()) frontend.catchUp();
  for (const auto& [name, rows] : tables) {
    if (registrations_.find(name))
      throw InputError(concat(quoteName(name), " is already registered"));
    registrations_.add(name, rows, false, stop);
    names_.push_back(name);
  }
}

Frontend::StatementTables::~StatementTables() {
  for (const std::string& name : names_) registrations_.remove(name);
}

bool Frontend::unregister(const std::string& table) {
  catchUp();
  noteChange();
  return registrations_.remove(table);
}

Scratch& Frontend::scratch(const StopToken& stop) {
  if (!isAborted()) catchUp();
  const Settings& settings = catalog_.settings(stop);
  scratch_->setCalendar(settings.timeZone, settings.calendar);
  return *scratch_;
}

}  // namespace kiln
