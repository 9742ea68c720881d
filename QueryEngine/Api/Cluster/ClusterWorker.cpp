#include <algorithm>
#include <mutex>
#include <ranges>

#include "QueryEngine/Arrow/ArrowExport.h"
#include "QueryEngine/Arrow/ArrowStream.h"
#include "QueryEngine/Device/HostArray.h"
#include "QueryEngine/Device/MemoryBudget.h"
#include "QueryEngine/DuckDb/ParquetRows.h"
#include "QueryEngine/DuckDb/Scratch.h"
#include "QueryEngine/Engine/Engine.h"
#include "QueryEngine/Plan/PlanJson.h"
#include "QueryEngine/Plan/TypeNames.h"
#include "QueryEngine/Readers/ArrowSource.h"
#include "QueryEngine/Readers/Parquet/ParquetSource.h"
#include "QueryEngine/Split/Parcel.h"
#include "QueryEngine/Split/Shuffle.h"
#include "QueryEngine/Split/Summary.h"
#include "Shared/Text.h"
#include "kiln/detail/Cluster.h"

namespace kiln::detail {
namespace {

TablePtr receivedTable(const TableSchema& schema, const ParcelViews& parcels, ThreadPool& pool) {
  Batches batches(parcels.size());
  pool.parallelFor(parcels.size(),
                   [&](size_t i) { batches[i] = fromParcel(schema.fields, parcels[i]); });
  return std::make_shared<Table>(
      schema.name,
      std::make_shared<ArrowSource>(arrowSchema(schema.fields), std::move(batches), schema.fields));
}

}  // namespace

struct ClusterTable::State {
  State(std::string tableName, uint64_t tableRows) : name(std::move(tableName)), rows(tableRows) {}

  /// Null unless it is loaded.
  ColumnPtr find(const std::string& column) {
    const std::scoped_lock lock(mutex);
    const auto found = columns.find(column);
    return found == columns.end() ? nullptr : found->second;
  }

  ColumnPtr loaded(const std::string& column) {
    if (ColumnPtr found = find(column)) return found;
    throw InputError(concat("The column ", column, " is not loaded"));
  }

  TablePtr withSchema(const TableSchema& schema) {
    std::vector<ColumnPtr> chosen;
    for (const Field& field : schema.fields) chosen.push_back(find(field.name));
    return std::make_shared<Table>(name, schema.fields, rows, std::move(chosen));
  }

  std::string name;
  uint64_t rows;
  std::mutex mutex;
  std::map<std::string, ColumnPtr> columns;
};

struct ClusterWorker::State {
  State(const SessionOptions& options, uint64_t hostLimit)
      : engine({options.target, options.threads, options.memoryLimitBytes}, hostLimit),
        evaluator(std::make_shared<Scratch>(pool().threads())) {
    engine.settledDevices(StopToken());
    evaluator->setCalendar("UTC", "gregorian");
  }
  ThreadPool& pool() const { return engine.threads(); }

  CallPtr begin(const std::stop_token& stop) {
    CallPtr call = engine.calls().begin(this, 0, stop);
    call->stop.check();
    return call;
  }

  void load(ClusterTable::State& kept, const std::set<std::string>& columns,
            std::shared_ptr<ColumnSource> rows, const StopToken& stop) const {
    Table read(kept.name, std::move(rows));
    std::vector<size_t> fields;
    for (size_t i = 0; i < read.schema().size(); ++i) {
      if (columns.contains(read.schema()[i].name)) fields.push_back(i);
    }
    MemoryBudget& budget = engine.hostBudget();
    const Admission::Turn turn(budget.admission(), 0, stop);
    read.load(fields, pool(), stop, {}, &budget);
    if (read.rows() != kept.rows) {
      throw InputError(concat("Table \"", kept.name, "\" is damaged, or changed while in use"));
    }
    const std::scoped_lock lock(kept.mutex);
    for (const size_t field : fields) kept.columns[read.schema()[field].name] = read.column(field);
  }

  Engine engine;
  std::shared_ptr<Scratch> evaluator;
};

struct ClusterProgram::State {
  std::shared_ptr<ClusterWorker::State> worker;
  std::shared_ptr<const PreparedQuery> query;
};

ClusterTable::ClusterTable(std::string name, uint64_t rows)
    : state_(std::make_shared<State>(std::move(name), rows)) {}

std::string ClusterTable::summarize(const std::string& column, size_t shares) const {
  return kiln::summarize(*state_->loaded(column), shares);
}

uint64_t ClusterTable::rowsBelow(const std::string& column, int64_t bound) const {
  const ColumnPtr values = state_->loaded(column);
  return *std::ranges::partition_point(
      std::views::iota(uint64_t{0}, values->rows()),
      [&](uint64_t row) { return values->at(row) < Scalar(Int128{bound}); });
}

ClusterWorker::ClusterWorker(const SessionOptions& options, uint64_t hostLimitBytes)
    : state_(std::make_shared<State>(options, hostLimitBytes)) {}

std::string ClusterWorker::deviceName() const { return state_->engine.devices()->name; }

bool ClusterWorker::isGpu() const { return !worksInHostMemory(state_->engine.devices()->first()); }

void ClusterWorker::releaseSpilledPages() { HostArray::dropAllPages(); }

void ClusterWorker::load(ClusterTable& table, const std::set<std::string>& columns,
                         Owned<ArrowArrayStream> rows, const std::stop_token& stop) {
  state_->load(*table.state_, columns, ArrowSource::fromStream(std::move(rows)),
               state_->begin(stop)->stop);
}

void ClusterWorker::read(ClusterTable& table, const std::set<std::string>& columns,
                         const ClusterScan& scan, uint64_t skipped, const std::stop_token& stop) {
  TableReference reference{
      .files = scan.files, .parquetOptions = scan.options, .unionByName = scan.unionByName};
  for (const auto& [name, type] : scan.columns) {
    reference.schema.push_back({name, findType(type).value_or(Type::other(type))});
  }
  FileWatch stamps;
  for (const std::string& file : scan.files) stamps.add(file);
  const CallPtr call = state_->begin(stop);
  auto rows = openParquet(
      std::make_shared<ParquetFiles>(std::move(reference), std::move(stamps), call->stop), skipped,
      skipped + table.state_->rows, state_->pool().threads(),
      duckDbParquetReader(state_->evaluator));
  state_->load(*table.state_, columns, std::move(rows), call->stop);
}

ClusterProgram ClusterWorker::prepare(std::string_view planJson, const std::vector<Input>& inputs,
                                      const std::stop_token& stop) {
  PlanDocument document = planFromJson(planJson);
  QueryInput query{.plan = std::move(document.plan),
                   .evaluator = state_->evaluator.get(),
                   .delegation = Delegation::Anything};
  for (size_t i = 0; i < document.tables.size(); ++i) {
    const TableSchema& schema = document.tables[i];
    const auto* parcels = std::get_if<ParcelViews>(&inputs.at(i));
    query.tables.push_back(parcels != nullptr
                               ? receivedTable(schema, *parcels, state_->pool())
                               : std::get<ClusterTable>(inputs[i]).state_->withSchema(schema));
  }
  ClusterProgram program;
  program.state_ = std::make_shared<ClusterProgram::State>(
      state_, state_->engine.prepare(std::move(query), state_->begin(stop)->stop).query);
  return program;
}

std::pair<std::vector<Parcels>, std::vector<std::string>> ClusterProgram::run(
    size_t shuffleTo, const std::stop_token& stop) const {
  ResultSet rows = state_->query->run(state_->worker->begin(stop)->stop);
  if (shuffleTo != 0) rows.fields.pop_back();
  std::vector<Parcels> sent(std::max<size_t>(shuffleTo, 1), Parcels(rows.batches.size()));
  state_->worker->pool().parallelFor(rows.batches.size(), [&](size_t index) {
    Batches pieces;
    pieces.push_back(std::move(rows.batches[index]));
    if (shuffleTo != 0) pieces = deal(rows.fields, *pieces[0], shuffleTo);
    for (size_t to = 0; to < pieces.size(); ++to) {
      if (pieces[to]) sent[to][index] = toParcel(rows.fields, *pieces[to]);
    }
  });
  for (Parcels& parcels : sent) std::erase(parcels, "");
  return {std::move(sent), std::move(rows.delegated)};
}

}  // namespace kiln::detail
