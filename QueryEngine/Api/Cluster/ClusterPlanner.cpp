#include <algorithm>
#include <mutex>

#include "QueryEngine/Arrow/ArrowExport.h"
#include "QueryEngine/Arrow/ArrowImport.h"
#include "QueryEngine/Optimizer/Optimizer.h"
#include "QueryEngine/Plan/PlanJson.h"
#include "QueryEngine/Readers/ArrowSource.h"
#include "QueryEngine/Readers/Parquet/ParquetFiles.h"
#include "QueryEngine/Split/Parcel.h"
#include "QueryEngine/Split/Stages.h"
#include "QueryEngine/Split/Summary.h"
#include "QueryEngine/Sql/Frontend.h"
#include "Shared/ForkGuard.h"
#include "Shared/Text.h"
#include "kiln/detail/Cluster.h"

namespace kiln::detail {
namespace {

std::set<std::string> columnNames(const Plan& plan, size_t table,
                                  const std::vector<Field>& schema) {
  std::set<std::string> names;
  for (const size_t field : scannedFields(plan, table)) names.insert(schema[field].name);
  return names;
}

/// A table that the optimizer can take for the real one, and how its shares were really cut.
std::pair<TablePtr, KeyCut> summarizedTable(const Table& empty, const ClusterLayout& layout) {
  std::vector<ColumnPtr> columns;
  KeyCut cut;
  for (const auto& [name, type] : empty.schema()) {
    const auto found = layout.summaries.find(name);
    const bool isKnown = found != layout.summaries.end();
    columns.push_back(isKnown ? summarizedColumn(type, found->second) : nullptr);
    if (!isKnown || name != layout.keyColumn) continue;
    const std::vector<Int128> bounds(layout.bounds.begin(), layout.bounds.end());
    if (isCutAt(*columns.back(), bounds)) cut = {columns.size() - 1, bounds};
  }
  return {std::make_shared<Table>(empty.name(), empty.schema(), layout.rows, std::move(columns)),
          std::move(cut)};
}

ClusterStage exported(const Stage& stage, std::span<const Stage> stages,
                      std::span<const TablePtr> tables) {
  ClusterStage result{.everywhere = stage.everywhere,
                      .delivery = std::string(toString(stage.delivery)),
                      .estimatedRows = stage.estimatedRows};
  std::vector<TableSchema> schemas;
  for (const auto& [kind, index] : stage.inputs) {
    const size_t position = schemas.size();
    if (kind == StageInput::Kind::Exchange) {
      schemas.push_back({concat("stage ", index + 1), stages[index].fields()});
      size_t number = 0;
      for (Field& field : schemas.back().fields) field.name += concat('#', ++number);
      result.inputs.push_back({.kind = "exchange", .stage = index});
    } else {
      const Table& table = *tables[index];
      const std::string part = kind == StageInput::Kind::Share ? "share" : "whole";
      schemas.push_back({concat(part, ' ', table.name()), table.schema()});
      result.inputs.push_back(
          {part, table.name(), columnNames(stage.plan, position, table.schema())});
    }
  }
  result.planJson = planToJson(stage.plan, schemas);
  return result;
}

}  // namespace

struct ClusterFiles::State {
  std::unique_ptr<ParquetFiles> parquet;
  std::shared_ptr<ArrowSource> noRows;
  std::function<bool()> isCurrent;  ///< Empty if nothing would tell.
};

ClusterFiles::ClusterFiles(const std::variant<std::string, std::vector<std::string>>& source) {
  noteFirstUse();
  const StopToken never;
  Frontend frontend("", 1);
  std::string relation = "files";
  if (const auto* path = std::get_if<std::string>(&source)) {
    frontend.registerFile(relation, *path, never);
  } else {
    const auto literal = [](const std::string& file) { return quoteString(escapeGlob(file)); };
    relation = concat("read_parquet([", join(std::get<1>(source), ", ", literal), "])");
  }
  const BoundQuery bound = frontend.bind(Statement("SELECT count(*) FROM " + relation), never);
  if (bound.references.size() != 1 || !bound.references[0].isParquet()) {
    throw InputError("A cluster reads only Parquet files. Convert these, or register a data frame");
  }
  const TableReference& table = bound.references[0];
  // Only Arrow's schema spells out the types that Kiln lacks. `Frontend::run` would read the pages.
  const std::string noRows =
      concat("FROM read_parquet(", quoteString(escapeGlob(table.files.at(0))), table.parquetOptions,
             ") LIMIT 0");
  const auto isLacking = [](const Field& field) { return field.type.id() == TypeId::Other; };
  Owned<ArrowSchema> schema =
      std::ranges::any_of(table.schema, isLacking)
          ? Connection(frontend.scratch(never).database()).query(noRows, never).schema
          : arrowSchema(table.schema);
  std::vector<Field> fields = arrowFields(*schema);
  for (size_t i = 0; i < table.schema.size(); ++i) {
    if (!isLacking(table.schema[i])) fields.at(i) = table.schema[i];
  }
  FileWatch stamps;
  for (const std::string& file : table.files) stamps.add(file);
  state_ = std::make_shared<State>(
      std::make_unique<ParquetFiles>(table, stamps, never),
      std::make_shared<ArrowSource>(std::move(schema), std::vector<Owned<ArrowArray>>(), fields),
      bound.reusable ? bound.isCurrent : nullptr);
}

ClusterScan ClusterFiles::scan() const {
  const TableReference& table = state_->parquet->table;
  ClusterScan scan{table.files, {}, table.parquetOptions, table.unionByName};
  for (const auto& [name, type] : table.schema) scan.columns.emplace_back(name, type.name());
  return scan;
}

std::vector<std::vector<uint64_t>> ClusterFiles::groupRows() const {
  std::vector<std::vector<uint64_t>> rows;
  for (const ParquetFiles::File& file : state_->parquet->files) {
    rows.emplace_back();
    for (const parquet::RowGroup& group : file.footer().groups) rows.back().push_back(group.rows);
  }
  return rows;
}

std::vector<int64_t> ClusterFiles::groupBounds(size_t column) const {
  std::vector<int64_t> bounds;
  for (const auto& [file, group] : state_->parquet->groups) {
    if (group->rows == 0) continue;
    const parquet::Leaf* leaf = column < file->elements.size() ? file->leaf(column) : nullptr;
    if (leaf == nullptr || !leaf->type.isInteger()) return {};
    const auto range = claimedRange(*leaf, group->chunks[leaf->chunk]);
    if (!range || std::max(range->min, range->max) > INT64_MAX) return {};
    bounds.push_back(static_cast<int64_t>(range->min));
    bounds.push_back(static_cast<int64_t>(range->max));
  }
  return bounds;
}

bool ClusterFiles::filesAreUnchanged() const { return state_->parquet->stamps.unchanged(); }

bool ClusterFiles::filesAreCurrent() const { return state_->parquet->stamps.isCurrent(); }

bool ClusterFiles::isCurrent() const { return state_->isCurrent && state_->isCurrent(); }

struct ClusterPlanner::State {
  /// The caller holds the mutex.
  void add(const std::string& name, std::shared_ptr<ColumnSource> noRows) {
    frontend.registerTable(name, std::move(noRows), never);
    const Statement count("SELECT count(*) FROM " + quoteName(name));
    registered[name] = frontend.bind(count, never).tables.at(0);
  }

  /// The caller holds the mutex.
  BoundQuery bind(std::string_view sql, const std::vector<SqlParameter>& parameters) {
    const Statement query = Statement(sql).withParameters(parameters);
    if (!query.isQuery()) throw UnsupportedError("A cluster runs only queries");
    // Its columns may depend on rows, which the planner lacks.
    if (query.mentions("pivot") || query.mentions("pivot_wider")) {
      throw UnsupportedError("A cluster does not run PIVOT");
    }
    BoundQuery bound = frontend.bind(query, never);
    if (bound.hasEffects) {
      throw UnsupportedError(
          "A cluster runs no function that has an effect, or is about a connection, such as "
          "nextval or uuidv7");
    }
    for (const TablePtr& table : bound.tables) {
      if (registered.contains(table->name()) && registered[table->name()] == table) continue;
      throw UnsupportedError(
          concat("A cluster reads only registered tables, and ", table->name(), " is not one"));
    }
    validate(bound.plan);
    pruneColumns(bound.plan);
    return bound;
  }

  std::mutex mutex;
  StopToken never;
  Frontend frontend{"", 1};
  std::map<std::string, TablePtr> registered;
};

ClusterPlanner::ClusterPlanner() {
  noteFirstUse();
  state_ = std::make_unique<State>();
  // Workers may be in any time zone.
  state_->frontend.run(Statement("SET TimeZone = 'UTC'"), state_->never);
}

ClusterPlanner::~ClusterPlanner() {
  if (isForkedChild()) std::ignore = state_.release();
}

std::vector<std::string> ClusterPlanner::setTable(const std::string& name,
                                                  Owned<ArrowArrayStream> noRows) {
  const std::scoped_lock lock(state_->mutex);
  state_->add(name, ArrowSource::fromStream(std::move(noRows)));
  const Statement all("FROM " + quoteName(name));
  std::vector<std::string> names;
  for (const Field& field : arrowFields(*state_->frontend.run(all, state_->never).schema)) {
    names.push_back(field.name);
  }
  return names;
}

void ClusterPlanner::setFiles(const std::string& name, const ClusterFiles& files) {
  const std::scoped_lock lock(state_->mutex);
  state_->add(name, files.state_->noRows);
}

void ClusterPlanner::dropTable(const std::string& name) {
  const std::scoped_lock lock(state_->mutex);
  state_->frontend.unregister(name);
  state_->registered.erase(name);
}

std::map<std::string, std::set<std::string>> ClusterPlanner::columnsRead(
    std::string_view sql, const std::vector<SqlParameter>& parameters) {
  const std::scoped_lock lock(state_->mutex);
  const BoundQuery bound = state_->bind(sql, parameters);
  std::map<std::string, std::set<std::string>> columns;
  for (size_t i = 0; i < bound.tables.size(); ++i) {
    columns[bound.tables[i]->name()].merge(columnNames(bound.plan, i, bound.tables[i]->schema()));
  }
  return columns;
}

ClusterPlan ClusterPlanner::plan(std::string_view sql, const std::vector<SqlParameter>& parameters,
                                 const std::map<std::string, ClusterLayout>& tables, size_t shares,
                                 uint64_t wholeScanBytes, uint64_t randomSeed) {
  const std::scoped_lock lock(state_->mutex);
  BoundQuery bound = state_->bind(sql, parameters);
  SplitOptions options{
      .shares = shares, .wholeScanBytes = wholeScanBytes, .randomSeed = randomSeed};
  std::vector<std::string> names;
  for (TablePtr& table : bound.tables) {
    names.push_back(table->name());
    std::tie(table, options.cuts.emplace_back()) = summarizedTable(*table, tables.at(names.back()));
  }
  // A single worker optimises for itself, with all that it knows.
  if (shares > 1) optimize(bound.plan, bound.tables);
  const std::vector<Stage> stages = splitPlan(bound.plan, bound.tables, options);

  ClusterPlan plan{.description = describe(stages, names), .reusable = bound.reusable};
  for (const Stage& stage : stages) plan.stages.push_back(exported(stage, stages, bound.tables));
  plan.fields = std::make_shared<const std::vector<Field>>(stages.back().fields());
  return plan;
}

std::vector<int64_t> ClusterPlanner::bounds(int64_t min, int64_t max, size_t shares) {
  std::vector<int64_t> bounds;
  for (const Int128 bound : evenBounds({min, max}, shares)) {
    bounds.push_back(static_cast<int64_t>(std::min<Int128>(bound, INT64_MAX)));
  }
  return bounds;
}

Result ClusterPlanner::finish(const ClusterPlan& plan, const ParcelViews& rows) {
  Result result{.schema = arrowSchema(*plan.fields), .native = true};
  for (const std::string_view parcel : rows)
    result.batches.push_back(fromParcel(*plan.fields, parcel));
  for (const Field& field : *plan.fields) result.typeNames.push_back(field.type.shownName());
  return result;
}

}  // namespace kiln::detail
