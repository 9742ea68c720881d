#include <mutex>
#include <numeric>

#include "QueryEngine/Arrow/ArrowExport.h"
#include "QueryEngine/Arrow/ArrowImport.h"
#include "QueryEngine/Arrow/ArrowStream.h"
#include "QueryEngine/Device/HostResources.h"
#include "QueryEngine/DuckDb/Scratch.h"
#include "QueryEngine/Execution/Engine.h"
#include "QueryEngine/Plan/PlanJson.h"
#include "QueryEngine/Readers/ArrowSource.h"
#include "QueryEngine/Split/Shuffle.h"
#include "QueryEngine/Split/Summary.h"
#include "Shared/ForkGuard.h"
#include "Shared/Text.h"
#include "kiln/detail/Cluster.h"

namespace kiln::detail {
namespace {

/// A stream whose columns are all read, once.
class OnePassSource final : public ColumnSource {
 public:
  OnePassSource(Owned<ArrowArrayStream> stream, uint64_t rows)
      : schema_(arrowFields(*schemaOf(*stream.get()))), stream_(std::move(stream)), rows_(rows) {}

  const std::vector<Field>& schema() const override { return schema_; }
  size_t parts() const override { return 1; }
  std::optional<uint64_t> rows() const override { return rows_; }
  bool concurrent() const override { return false; }
  Owned<ArrowArrayStream> read(size_t, std::span<const size_t>, const StopToken&) override {
    return std::move(stream_);
  }

 private:
  std::vector<Field> schema_;
  Owned<ArrowArrayStream> stream_;
  uint64_t rows_;
};

/// Kiln's own token, which follows the caller's.
class FollowedStop : public StopToken {
 public:
  explicit FollowedStop(const std::stop_token& stop) : link_(stop, [this] { request(); }) {
    checkNotForked();
    check();
  }

 private:
  std::stop_callback<std::function<void()>> link_;
};

std::shared_ptr<ComputeDevice> openWorkerDevice(const SessionOptions& options) {
  noteFirstUse();
  const auto pool = std::make_shared<ThreadPool>(options.threads);
  return openDevice(findTarget(options.target, pool), pool, options.memoryLimitBytes, {});
}

TablePtr receivedTable(const TableSchema& schema, Owned<ArrowArrayStream> rows) {
  std::vector<Owned<ArrowArray>> batches;
  while (Owned<ArrowArray> batch = nextBatch(*rows.get(), schema.fields.size())) {
    batches.push_back(std::move(batch));
  }
  return std::make_shared<Table>(
      schema.name,
      std::make_shared<ArrowSource>(schemaOf(*rows.get()), std::move(batches), schema.fields));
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
  explicit State(const SessionOptions& options)
      : engine(openWorkerDevice(options)), evaluator(pool().threads()) {
    evaluator.setCalendar("UTC", "gregorian");
  }
  ThreadPool& pool() const { return engine.device().threadPool(); }

  Engine engine;
  Scratch evaluator;
};

struct ClusterProgram::State {
  std::shared_ptr<ClusterWorker::State> worker;
  std::shared_ptr<const PreparedQuery> query;
};

ClusterTable::ClusterTable(std::string name, uint64_t rows)
    : state_(std::make_shared<State>(std::move(name), rows)) {}

std::string ClusterTable::summarize(const std::string& column, size_t shares) const {
  const ColumnPtr found = state_->find(column);
  if (!found) throw InputError(concat("The column ", column, " is not loaded"));
  return kiln::summarize(*found, shares);
}

ClusterWorker::ClusterWorker(const SessionOptions& options)
    : state_(std::make_shared<State>(options)) {}

std::string ClusterWorker::deviceName() const { return state_->engine.device().name(); }

void ClusterWorker::load(ClusterTable& table, Owned<ArrowArrayStream> rows,
                         const std::stop_token& stop) {
  ClusterTable::State& kept = *table.state_;
  Table read(kept.name, std::make_shared<OnePassSource>(std::move(rows), kept.rows));
  std::vector<size_t> fields(read.schema().size());
  std::iota(fields.begin(), fields.end(), 0);
  read.load(fields, state_->pool(), FollowedStop(stop));
  if (read.rows() != kept.rows) {
    throw InputError(concat("Table \"", kept.name, "\" is damaged, or changed while in use"));
  }
  const std::scoped_lock lock(kept.mutex);
  for (const size_t field : fields) kept.columns[read.schema()[field].name] = read.column(field);
}

ClusterProgram ClusterWorker::prepare(std::string_view planJson, std::vector<Input> inputs,
                                      const std::stop_token& stop) {
  PlanDocument document = planFromJson(planJson);
  QueryInput query{.plan = std::move(document.plan), .evaluator = &state_->evaluator};
  for (size_t i = 0; i < document.tables.size(); ++i) {
    const TableSchema& schema = document.tables[i];
    auto* stream = std::get_if<Owned<ArrowArrayStream>>(&inputs.at(i));
    query.tables.push_back(stream != nullptr
                               ? receivedTable(schema, std::move(*stream))
                               : std::get<ClusterTable>(inputs[i]).state_->withSchema(schema));
  }
  ClusterProgram program;
  program.state_ = std::make_shared<ClusterProgram::State>(
      state_, state_->engine.prepare(std::move(query), FollowedStop(stop)));
  return program;
}

std::vector<Owned<ArrowArrayStream>> ClusterProgram::run(size_t shuffleTo,
                                                         const std::stop_token& stop) const {
  ResultSet rows = state_->query->run(FollowedStop(stop));
  std::vector<std::vector<Owned<ArrowArray>>> pieces;
  if (shuffleTo == 0) {
    pieces.push_back(std::move(rows.batches));
  } else {
    rows.fields.pop_back();
    pieces = shuffle(rows.fields, std::move(rows.batches), shuffleTo, state_->worker->pool());
  }
  std::vector<Owned<ArrowArrayStream>> streams;
  for (auto& piece : pieces) {
    streams.push_back(ArrowSource(arrowSchema(rows.fields), std::move(piece)).readAll());
  }
  return streams;
}

}  // namespace kiln::detail
