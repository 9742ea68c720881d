#include "QueryEngine/Extension/TableRows.h"

#include <future>

#include "QueryEngine/Extension/Guest.h"
#include "duckdb/common/arrow/arrow_appender.hpp"
#include "duckdb/common/arrow/arrow_converter.hpp"
#include "duckdb/function/table/arrow/arrow_duck_schema.hpp"
#include "duckdb/parallel/task_scheduler.hpp"
#include "duckdb/storage/buffer_manager.hpp"
#include "duckdb/storage/data_table.hpp"
#include "duckdb/storage/table/scan_state.hpp"
#include "duckdb/transaction/duck_transaction.hpp"

namespace kiln::extension {
namespace {

struct Batches {
  Owned<ArrowSchema> schema;
  std::map<idx_t, Owned<ArrowArray>> inOrder;
};

/// Its schema can be taken once, which is all that Kiln needs.
Owned<ArrowArrayStream> streamOf(Batches batches) {
  static constexpr auto kOf = [](ArrowArrayStream* stream) {
    return static_cast<Batches*>(stream->private_data);
  };
  ArrowArrayStream stream{};
  stream.get_schema = [](ArrowArrayStream* self, ArrowSchema* out) {
    *out = kOf(self)->schema.release();
    return out->release != nullptr ? 0 : EINVAL;
  };
  stream.get_next = [](ArrowArrayStream* self, ArrowArray* out) {
    auto& rest = kOf(self)->inOrder;
    *out = rest.empty() ? ArrowArray{} : rest.extract(rest.begin()).mapped().release();
    return 0;
  };
  stream.get_last_error = [](ArrowArrayStream*) { return "The schema was already taken"; };
  stream.release = [](ArrowArrayStream* self) {
    delete kOf(self);
    self->release = nullptr;
  };
  stream.private_data = new Batches(std::move(batches));
  return Owned<ArrowArrayStream>(&stream);
}

}  // namespace

Owned<ArrowArrayStream> readTable(ClientContext& context, DuckTableEntry& table,
                                  const std::set<idx_t>& columns) {
  vector<ColumnIndex> indexes;
  vector<StorageIndex> storageIndexes;
  vector<LogicalType> types;
  vector<string> names;
  for (const idx_t column : columns.empty() ? std::set{COLUMN_IDENTIFIER_ROW_ID} : columns) {
    storageIndexes.push_back(table.GetStorageIndex(indexes.emplace_back(column)));
    types.push_back(columns.empty() ? LogicalType(LogicalType::ROW_TYPE)
                                    : table.GetColumn(LogicalIndex(column)).Type());
    names.push_back("c" + std::to_string(column));
  }
  ClientProperties layout("UTC", ArrowOffsetSize::REGULAR, false, false, true,
                          ArrowFormatVersion::V1_5, &context);
  const auto extensionTypes = ArrowTypeExtensionData::GetExtensionTypes(context, types);
  Batches batches;
  ArrowConverter::ToArrowSchema(batches.schema.get(), types, names, layout);

  DataTable& storage = table.GetStorage();
  DuckTransaction& transaction = DuckTransaction::Get(context, table.catalog);
  ParallelTableScanState rowGroups;
  storage.InitializeParallelScan(context, rowGroups, indexes);
  const idx_t mostBytes = BufferManager::GetBufferManager(context).GetMaxMemory() / 2;
  std::mutex mutex;
  idx_t claimed = 0;
  std::atomic<idx_t> bytes = 0;
  std::atomic<bool> stopped = false;

  const auto readRowGroups = [&] {
    TableScanState scan;
    scan.Initialize(storageIndexes, context);
    DataChunk chunk;
    chunk.Initialize(context, types);
    for (std::unique_lock lock(mutex); !stopped && bytes <= mostBytes;) {
      const optional_idx rows = storage.NextParallelScan(context, rowGroups, scan);
      if (!rows.IsValid()) return;
      const idx_t position = claimed++;
      lock.unlock();
      ArrowAppender appender(types, rows.GetIndex(), layout, extensionTypes);
      do {
        chunk.Reset();
        storage.Scan(transaction, chunk, scan);
        if (chunk.size() > 0) appender.Append(chunk, 0, chunk.size(), chunk.size());
      } while (chunk.size() > 0);
      bytes += appender.ByteSize();
      ArrowArray batch = appender.Finalize();
      lock.lock();
      batches.inOrder.emplace(position, Owned<ArrowArray>(&batch));
    }
  };
  std::vector<std::future<void>> readers(std::min<idx_t>(
      TaskScheduler::GetScheduler(context).NumberOfThreads(), storage.MaxThreads(context)));
  try {
    for (auto& reader : readers) reader = std::async(std::launch::async, readRowGroups);
    for (auto& reader : readers) {
      while (reader.wait_for(kPollInterval) != std::future_status::ready) checkInterrupt(context);
      reader.get();
    }
  } catch (...) {
    stopped = true;
    throw;
  }
  if (bytes > mostBytes)
    throw Declined{"a copy of the table " + table.name + " takes over half of memory_limit"};
  return streamOf(std::move(batches));
}

}  // namespace kiln::extension
