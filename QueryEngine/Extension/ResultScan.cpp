#include "QueryEngine/Extension/ResultScan.h"

#include "duckdb/function/table/arrow.hpp"
#include "duckdb/planner/operator/logical_get.hpp"

namespace kiln::extension {
namespace {

/// The chunks that a thread of the host claims at once.
constexpr idx_t kChunksInBatch = 60;

struct BoundAnswer : TableFunctionData {
  explicit BoundAnswer(Answer answer) : answer(std::move(answer)) {}
  unique_ptr<FunctionData> Copy() const override { return make_uniq<BoundAnswer>(answer); }
  bool Equals(const FunctionData& other) const override {
    return answer.rows == other.Cast<BoundAnswer>().answer.rows;
  }
  bool SupportStatementCache() const override { return false; }

  Answer answer;
};

struct AnswerScan : GlobalTableFunctionState {
  idx_t MaxThreads() const override { return chunks / kChunksInBatch + 1; }

  idx_t chunks = 0;
  std::atomic<idx_t> batchesClaimed = 0;
};

struct AnswerReader : LocalTableFunctionState {
  idx_t batch = 0;
  idx_t next = 0;
  idx_t end = 0;
};

struct AnswerOperator : LogicalGet {
  using LogicalGet::LogicalGet;
  /// Asked only of a plan's root.
  bool RequireOptimizer() const override { return false; }
};

TableFunction makeAnswerFunction() {
  const auto read = [](ClientContext&, TableFunctionInput& input, DataChunk& output) {
    auto& scan = input.global_state->Cast<AnswerScan>();
    auto& reader = input.local_state->Cast<AnswerReader>();
    if (reader.next == reader.end) {
      const idx_t batch = scan.batchesClaimed++;
      if (batch * kChunksInBatch >= scan.chunks) return;
      reader.batch = batch;
      reader.next = batch * kChunksInBatch;
      reader.end = std::min(reader.next + kChunksInBatch, scan.chunks);
    }
    input.bind_data->Cast<BoundAnswer>().answer.rows->FetchChunk(reader.next++, output);
  };
  TableFunction function("KILN", {}, +read);
  function.init_global = [](ClientContext&,
                            TableFunctionInitInput& input) -> unique_ptr<GlobalTableFunctionState> {
    auto scan = make_uniq<AnswerScan>();
    scan->chunks = input.bind_data->Cast<BoundAnswer>().answer.rows->ChunkCount();
    return scan;
  };
  function.init_local = [](ExecutionContext&, TableFunctionInitInput&,
                           GlobalTableFunctionState*) -> unique_ptr<LocalTableFunctionState> {
    return make_uniq<AnswerReader>();
  };
  function.get_partition_data = [](ClientContext&, TableFunctionGetPartitionInput& input) {
    return OperatorPartitionData(input.local_state->Cast<AnswerReader>().batch);
  };
  function.cardinality = [](ClientContext&, const FunctionData* data) {
    return make_uniq<NodeStatistics>(data->Cast<BoundAnswer>().answer.rows->Count());
  };
  function.to_string = [](TableFunctionToStringInput& input) {
    const Answer& answer = input.bind_data->Cast<BoundAnswer>().answer;
    InsertionOrderPreservingMap<string> lines;
    lines["Engine"] = "KILN";
    lines["Device"] = answer.device;
    lines["Runs"] = answer.work;
    return lines;
  };
  function.verify_serialization = false;
  return function;
}

void appendBatch(ClientContext& context, const ArrowTableSchema& schema, Owned<ArrowArray> batch,
                 ColumnDataCollection& rows) {
  const auto length = static_cast<idx_t>(batch->length);
  ArrowScanLocalState scan(make_uniq<ArrowArrayWrapper>(), context);
  scan.chunk->arrow_array = batch.release();
  DataChunk chunk;
  chunk.Initialize(context, rows.Types());
  ColumnDataAppendState append;
  rows.InitializeAppend(append);
  for (; scan.chunk_offset < length; scan.chunk_offset += chunk.size()) {
    chunk.Reset();
    chunk.SetChildCardinality(std::min<idx_t>(STANDARD_VECTOR_SIZE, length - scan.chunk_offset));
    ArrowTableFunction::ArrowToDuckDB(scan, schema.GetColumns(), chunk);
    rows.Append(append, chunk);
  }
}

}  // namespace

Answer askKiln(ClientContext& context, Guest& guest, const std::string& sql,
               const vector<LogicalType>& types, bool onlyExplains) {
  Answer answer{make_shared_ptr<ColumnDataCollection>(context, types)};
  guest.call(context, [&](Session& session) {
    if (onlyExplains) {
      session.explain(sql);
      answer.device = session.deviceName();
      return;
    }
    // What Kiln has no code for is for the host, and not for Kiln's own DuckDB.
    Result result = session.stream(sql, {.executor = kiln::Executor::Strict});
    answer.device = result.device;
    ArrowTableSchema schema;
    ArrowTableFunction::PopulateArrowTableSchema(context, schema, *result.schema);
    if (schema.GetTypes() != types) throw Declined{"Kiln's columns have other types"};
    for (auto& batch : result.batches) appendBatch(context, schema, std::move(batch), *answer.rows);
    while (auto batch = result.more ? result.more->next() : Owned<ArrowArray>())
      appendBatch(context, schema, std::move(batch), *answer.rows);
  });
  return answer;
}

unique_ptr<LogicalOperator> scanOf(Answer answer, TableIndex index) {
  static const auto function = make_shared_ptr<const TableFunction>(makeAnswerFunction());
  const vector<LogicalType> types = answer.rows->Types();
  vector<Identifier> names;
  vector<ColumnIndex> columns;
  for (idx_t i = 0; i < types.size(); ++i) {
    names.emplace_back("c" + std::to_string(i));
    columns.emplace_back(i);
  }
  auto scan = make_uniq<AnswerOperator>(index, BoundTableFunction(function),
                                        make_uniq<BoundAnswer>(std::move(answer)), types, names);
  scan->SetColumnIds(std::move(columns));
  return scan;
}

}  // namespace kiln::extension
