#include "QueryEngine/Extension/Client.h"

#include "duckdb/function/replacement_scan.hpp"
#include "duckdb/main/prepared_statement_data.hpp"
#include "duckdb/parser/expression/constant_expression.hpp"
#include "duckdb/parser/query_node/select_node.hpp"
#include "duckdb/parser/statement/explain_statement.hpp"
#include "duckdb/parser/tableref/emptytableref.hpp"
#include "duckdb/planner/binder.hpp"
#include "duckdb/planner/operator/logical_merge_into.hpp"

namespace kiln::extension {
namespace {

void collectWrites(const LogicalOperator& op, std::set<Writes::Subject>& tables) {
  using enum LogicalOperatorType;
  TableCatalogEntry* table = op.type == LOGICAL_INSERT       ? &op.Cast<LogicalInsert>().table
                             : op.type == LOGICAL_UPDATE     ? &op.Cast<LogicalUpdate>().table
                             : op.type == LOGICAL_DELETE     ? &op.Cast<LogicalDelete>().table
                             : op.type == LOGICAL_MERGE_INTO ? &op.Cast<LogicalMergeInto>().table
                                                             : nullptr;
  if (table != nullptr && table->IsDuckTable()) tables.insert(subjectOf(*table));
  for (const auto& child : op.children) collectWrites(*child, tables);
}

bool readsData(const LogicalOperator& op) {
  if (op.type == LogicalOperatorType::LOGICAL_GET)
    return op.Cast<LogicalGet>().function.GetName() != "kiln_log";
  return std::ranges::any_of(op.children, [](const auto& child) { return readsData(*child); });
}

bool isOff(ClientContext& context) { return setting(context, "kiln_mode").ToString() == "off"; }

}  // namespace

void Client::attach(ClientContext& context, const shared_ptr<Shared>& shared, bool isBusy) {
  const auto client = context.registered_state->GetOrCreate<Client>(kKey, shared);
  if (isBusy && context.transaction.HasActiveTransaction()) client->announce(Writes::kEveryTable);
}

void Client::announce(Writes::Subject subject) {
  const std::scoped_lock lock(announcing_);
  if (announced_.insert(subject).second) shared_->writes.announce(subject);
}

void Client::endTransaction() {
  const std::scoped_lock lock(announcing_);
  if (!announced_.empty()) shared_->writes.finish(std::exchange(announced_, {}));
}

void Client::TransactionBegin(MetaTransaction&, ClientContext&) { began_ = shared_->writes.now(); }

RebindQueryInfo Client::OnRebindPreparedStatement(ClientContext&,
                                                  BindPreparedStatementCallbackInfo&,
                                                  RebindQueryInfo rebind) {
  if (statement_) statement_->rebinds = rebind == RebindQueryInfo::ATTEMPT_TO_REBIND;
  return RebindQueryInfo::DO_NOT_REBIND;
}

void Client::beforeBinding(Binder& binder, SQLStatement& statement) {
  repeated_.reset();
  if (!statement_) return describe(binder, statement);
  if (statement_->binder != nullptr) return;
  statement_->binder = &binder;
  statement_->isTimeless = statement.type == StatementType::TRANSACTION_STATEMENT;
  if (statement.type == StatementType::EXPLAIN_STATEMENT)
    noteExplain(statement.Cast<ExplainStatement>().explain_type);
  if (statement.type != StatementType::SELECT_STATEMENT) return;

  watchLookups(binder);
  repeat(binder, statement.Cast<SelectStatement>());
}

/// Finds out whether the query is timeless, through its views and macros too.
void Client::watchLookups(Binder& binder) {
  statement_->isTimeless = true;
  binder.SetCatalogLookupCallback([this](CatalogEntry& entry) {
    if (statement_ && !Repeats::isTimeless(entry)) statement_->isTimeless = false;
  });
  if (std::exchange(watchesReplacements_, true)) return;
  // A name that is no table may be a variable of the client's, which can change unseen.
  const auto watch = [](ClientContext& context, ReplacementScanInput& input,
                        optional_ptr<ReplacementScanData>) -> unique_ptr<TableRef> {
    auto& statement = context.registered_state->Get<Client>(kKey)->statement_;
    if (statement && !input.table_name.ends_with(".parquet")) statement->isTimeless = false;
    return nullptr;
  };
  auto& scans = binder.context.config.replacement_scans;
  scans.insert(scans.begin(), make_shared_ptr<ReplacementScan>(+watch));
}

std::optional<Repeats::World> Client::worldOf(ClientContext& context, SQLStatement& statement) {
  if (statement.type != StatementType::SELECT_STATEMENT || !statement.named_param_map.empty() ||
      statement.query.empty() || isOff(context)) {
    return std::nullopt;
  }
  return Repeats::World::now(context, shared_->writes, began_);
}

void Client::skipBinding(Binder& binder, SelectStatement& select, const Repeats::Query& known,
                         Answer answer) {
  repeated_ = {scanOf(std::move(answer), binder.GenerateTableIndex()),
               known.whole.translation.types, known.names};
  auto nothing = make_uniq<SelectNode>();
  nothing->select_list.push_back(ConstantExpression::FromValue(Value(0)));
  nothing->from_table = make_uniq<EmptyTableRef>();
  select.node = std::move(nothing);
}

/// Outside a statement, the Python module binds only to learn names and types, as `sql()` does.
void Client::describe(Binder& binder, SQLStatement& statement) {
  const auto world = worldOf(binder.context, statement);
  if (!world) return;
  auto& select = statement.Cast<SelectStatement>();
  if (const Repeats::Query* known = repeats_.find(binder.context, select, *world)) {
    const auto& types = known->whole.translation.types;
    skipBinding(binder, select, *known,
                {make_shared_ptr<ColumnDataCollection>(binder.context, types)});
  }
}

void Client::repeat(Binder& binder, SelectStatement& select) {
  const auto start = Log::Clock::now();
  const auto world = worldOf(binder.context, select);
  if (!world) return;
  if (const Repeats::Query* known = repeats_.find(binder.context, select, *world)) {
    const Translation& query = known->whole.translation;
    try {
      Answer answer = askKiln(binder.context, shared_->guest, query.sql, query.types, false);
      answer.work = known->whole.work;
      log_.begin(select.query);
      log_.ranInKiln(answer, "it ran there before, and nothing has changed", query.sql, start);
      return skipBinding(binder, select, *known, std::move(answer));
    } catch (const Declined&) {
      repeats_.forget(select.query);
    }
  }
  statement_->text = select.query;
  statement_->syntax = select.ToString();
}

void Client::noteExplain(ExplainType type) {
  statement_->onlyExplains = type != ExplainType::EXPLAIN_ANALYZE;
  statement_->isPlanned |= type == ExplainType::EXPLAIN_SQL;  // Its SQL is to be the host's.
}

bool Client::isToRun(Binder& binder, const LogicalOperator& plan) {
  if (plan.type == LogicalOperatorType::LOGICAL_EXPLAIN)
    noteExplain(plan.Cast<LogicalExplain>().explain_type);
  const bool isItself = statement_->binder != nullptr
                            ? statement_->binder == &binder
                            : binder.GetBindingMode() != BindingMode::PREPARE;
  return !statement_->isPlanned && (isItself || statement_->rebinds) &&
         plan.type != LogicalOperatorType::LOGICAL_PREPARE;
}

void Client::afterBinding(Binder& binder, BoundStatement& bound) {
  if (repeated_) {
    bound = *std::exchange(repeated_, {});
    if (statement_) statement_->isPlanned = true;
    return;
  }
  if (!statement_ || !bound.plan) return;
  if (isToRun(binder, *bound.plan)) {
    statement_->isPlanned = true;
    if (!isOff(binder.context)) offer(binder, bound);
  }
  // Only now, since Kiln has read what the statement is yet to change.
  announceWrites(binder, *bound.plan);
}

void Client::offer(Binder& binder, BoundStatement& bound) {
  try {
    shared_->tables.dropOrphans(binder.context);
  } catch (const Declined&) {  // NOLINT(bugprone-empty-catch): it only frees memory.
  }
  if (!readsData(*bound.plan)) return;
  const std::string& text = binder.context.GetCurrentQuery();
  log_.begin(text);
  auto whole = Subtrees(binder, *shared_, log_, began_, statement_->onlyExplains).take(bound.plan);
  if (whole && !statement_->syntax.empty() && statement_->isTimeless &&
      whole->translation.types == bound.types) {
    repeats_.add(statement_->text, {std::move(statement_->syntax), bound.names, std::move(*whole)});
  }
}

void Client::announceWrites(Binder& binder, const LogicalOperator& plan) {
  using enum LogicalOperatorType;
  constexpr size_t kMostPrepared = 4096;
  std::set<Writes::Subject> tables;
  collectWrites(plan, tables);
  const LogicalOperator& root = plan.type == LOGICAL_EXPLAIN ? *plan.children[0] : plan;
  if (root.type == LOGICAL_PREPARE && !root.children.empty()) {
    if (preparedWrites_.size() == kMostPrepared) preparedWrites_.clear();
    preparedWrites_[root.Cast<LogicalPrepare>().prepared.get()] = tables;
  } else if (root.type == LOGICAL_EXECUTE && root.children.empty()) {
    const auto found = preparedWrites_.find(root.Cast<LogicalExecute>().prepared.get());
    tables = found != preparedWrites_.end() ? found->second : std::set{Writes::kEveryTable};
  } else if (tables.empty() && root.type < LOGICAL_INSERT &&
             !binder.GetStatementProperties().IsReadOnly()) {
    tables = {Writes::kEveryTable};  // A function that writes, as dbgen does.
  }
  if (!tables.empty() || !statement_->isTimeless) tables.insert(Writes::kAnything);
  for (const Writes::Subject table : tables) announce(table);
}

}  // namespace kiln::extension
