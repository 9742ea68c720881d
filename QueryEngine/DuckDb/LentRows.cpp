#include "QueryEngine/DuckDb/LentRows.h"

#include <algorithm>
#include <atomic>
#include <numeric>

#include "QueryEngine/Arrow/ArrowExport.h"
#include "QueryEngine/Arrow/ArrowStream.h"
#include "QueryEngine/Device/HostArray.h"
#include "QueryEngine/DuckDb/FillVector.h"
#include "QueryEngine/Readers/ArrowSource.h"
#include "QueryEngine/Readers/OnePassSource.h"
#include "QueryEngine/Readers/TableReference.h"
#include "Shared/Text.h"
#include "kiln/Error.h"

namespace kiln {
namespace {

struct BoundRows {
  Borrower& borrower;
  std::shared_ptr<ColumnSource> source;
};

struct LentScan {
  std::vector<size_t> fields;
  std::atomic<size_t> nextPart = 0;
};

/// One thread's place in a scan.
struct LentReader {
  Owned<ArrowArrayStream> part;
  Owned<ArrowSchema> schema;
  Owned<ArrowArray> batch;
  std::vector<VectorFiller> columns;
  int64_t rowsDone = 0;

  /// Says whether there is a row left.
  bool advance(const BoundRows& rows, LentScan& scan) {
    while (!batch || rowsDone == batch->length) {
      if (!part) {
        const size_t next = scan.nextPart++;
        if (next >= rows.source->parts()) return false;
        part = rows.source->read(next, scan.fields, rows.borrower.stop());
        schema = schemaOf(*part.get());
      }
      HostArray::dropPagesIfDue();
      columns.clear();
      rowsDone = 0;
      batch = nextBatch(*part.get(), scan.fields.size());
      if (!batch) part.reset();
      for (size_t i = 0; batch && i < scan.fields.size(); ++i) {
        columns.emplace_back(rows.source->schema()[scan.fields[i]], *schema->children[i],
                             batch->children[i], rows.source->keepsBatches());
      }
    }
    return true;
  }
};

template <typename Data>
void destroyData(void* data) {
  delete static_cast<Data*>(data);
}

/// No exception may pass through the C API.
template <typename Info, typename Work>
void guarded(Borrower& borrower, Info info, void (*setError)(Info, const char*), const Work& work) {
  try {
    work();
  } catch (const std::exception& failure) {
    borrower.noteFailure();
    setError(info, failure.what());
  }
}

/// Only the source's own schema says what is inside a type that Kiln lacks.
Owned<ArrowSchema> arrowSchemaOf(ColumnSource& source, const StopToken& stop) {
  if (const auto* arrow = dynamic_cast<ArrowSource*>(&source))
    return schemaOf(*arrow->readAll().get());
  if (const auto* stream = dynamic_cast<OnePassSource*>(&source))
    return borrow(stream->arrowSchema(), nullptr);
  const auto isLacking = [](const Field& field) { return field.type.id() == TypeId::Other; };
  if (std::ranges::none_of(source.schema(), isLacking)) return arrowSchema(source.schema());
  std::vector<size_t> all(source.schema().size());
  std::iota(all.begin(), all.end(), 0);
  return schemaOf(*source.read(0, all, stop).get());
}

idx_t idOf(duckdb_client_context context) {
  const auto owned = duck::own(context, DUCK(destroy_client_context));
  return DUCK(client_context_get_connection_id)(context);
}

void startScan(duckdb_init_info info) {
  const auto& rows = *static_cast<BoundRows*>(DUCK(init_get_bind_data)(info));
  guarded(rows.borrower, info, DUCK(init_set_error), [&] {
    auto* scan = new LentScan;
    DUCK(init_set_init_data)(info, scan, destroyData<LentScan>);
    for (idx_t i = 0; i < DUCK(init_get_column_count)(info); ++i) {
      scan->fields.push_back(DUCK(init_get_column_index)(info, i));
    }
    // Where the order of rows matters, DuckDB uses one thread whatever this says.
    if (rows.source->concurrent()) DUCK(init_set_max_threads)(info, rows.source->parts() + 1);
  });
}

void startReader(duckdb_init_info info) {
  guarded(static_cast<BoundRows*>(DUCK(init_get_bind_data)(info))->borrower, info,
          DUCK(init_set_error),
          [&] { DUCK(init_set_init_data)(info, new LentReader, destroyData<LentReader>); });
}

void readChunk(duckdb_function_info info, duckdb_data_chunk chunk) {
  const auto& rows = *static_cast<BoundRows*>(DUCK(function_get_bind_data)(info));
  auto& scan = *static_cast<LentScan*>(DUCK(function_get_init_data)(info));
  auto& reader = *static_cast<LentReader*>(DUCK(function_get_local_init_data)(info));
  guarded(rows.borrower, info, DUCK(function_set_error), [&] {
    if (!reader.advance(rows, scan)) return;
    const int64_t count =
        std::min(reader.batch->length - reader.rowsDone, static_cast<int64_t>(DUCK(vector_size)()));
    for (size_t i = 0; i < reader.columns.size(); ++i) {
      reader.columns[i].fill(DUCK(data_chunk_get_vector)(chunk, i),
                             reader.batch->offset + reader.rowsDone, count);
    }
    reader.rowsDone += count;
    DUCK(data_chunk_set_size)(chunk, count);
  });
}

}  // namespace

LentRows::LentRows(duckdb_database database) {
  const auto function = duck::own(DUCK(create_table_function)(), DUCK(destroy_table_function));
  const duck::LogicalType text = duck::own(DUCK(create_logical_type)(DUCKDB_TYPE_VARCHAR));
  DUCK(table_function_set_name)(function.get(), std::string(kLentRowsFunction).c_str());
  DUCK(table_function_add_parameter)(function.get(), text.get());
  DUCK(table_function_add_named_parameter)(function.get(), "rebind", text.get());
  DUCK(table_function_set_extra_info)(function.get(), this, nullptr);
  DUCK(table_function_set_bind)(function.get(), bind);
  DUCK(table_function_set_init)(function.get(), startScan);
  DUCK(table_function_set_local_init)(function.get(), startReader);
  DUCK(table_function_set_function)(function.get(), readChunk);
  DUCK(table_function_supports_projection_pushdown)(function.get(), true);
  if (DUCK(register_table_function)(duck::connect(database).get(), function.get()) !=
      DuckDBSuccess) {
    throw InputError(concat("DuckDB refuses the table function ", kLentRowsFunction));
  }
  const auto noteMissing = [](duckdb_replacement_scan_info, const char* table, void*) {
    Borrower::missingTable() = table;
  };
  DUCK(add_replacement_scan)(database, noteMissing, nullptr, nullptr);
}

void LentRows::bind(duckdb_bind_info info) {
  auto& function = *static_cast<LentRows*>(DUCK(bind_get_extra_info)(info));
  duckdb_client_context context = nullptr;
  DUCK(table_function_get_client_context)(info, &context);
  std::unique_lock lock(function.mutex_);
  Borrower& borrower = *function.borrowers_.at(idOf(context));
  lock.unlock();

  guarded(borrower, info, DUCK(bind_set_error), [&] {
    const auto key = duck::own(DUCK(bind_get_parameter)(info, 0), DUCK(destroy_value));
    if (DUCK(is_null_value)(key.get())) throw InputError("A path cannot be NULL");
    const auto source = borrower.lender_(duck::take(DUCK(get_varchar)(key.get())), borrower.stop());
    DUCK(bind_set_bind_data)(info, new BoundRows{borrower, source}, destroyData<BoundRows>);
    if (const auto rows = source->rows()) DUCK(bind_set_cardinality)(info, *rows, true);

    const std::vector<Field>& fields = source->schema();
    const Owned<ArrowSchema> schema = arrowSchemaOf(*source, borrower.stop());
    UniqueNames names;
    for (size_t i = 0; i < fields.size(); ++i) {
      DUCK(bind_add_result_column)(info, names.add(fields[i].name).c_str(),
                                   duckDbType(fields[i].type, *schema->children[i]).get());
    }
  });
}

Borrower::Borrower(LentRows& function, duckdb_connection connection, Lender lender)
    : function_(function), lender_(std::move(lender)) {
  duckdb_client_context context = nullptr;
  DUCK(connection_get_client_context)(connection, &context);
  id_ = idOf(context);
  const std::scoped_lock lock(function_.mutex_);
  function_.borrowers_[id_] = this;
}

Borrower::~Borrower() {
  const std::scoped_lock lock(function_.mutex_);
  function_.borrowers_.erase(id_);
}

void Borrower::begin(const StopToken& stop) {
  const std::scoped_lock lock(mutex_);
  stop_ = &stop;
  failure_ = nullptr;
  missingTable().clear();
}

void Borrower::noteFailure() {
  const std::scoped_lock lock(mutex_);
  if (!failure_) failure_ = std::current_exception();
}

void Borrower::rethrowFailure() {
  const std::scoped_lock lock(mutex_);
  if (failure_) std::rethrow_exception(failure_);
}

std::string& Borrower::missingTable() {
  thread_local std::string name;
  return name;
}

std::string selectLent(const std::string& key, std::span<const Field> fields) {
  size_t position = 0;
  const auto select = [&position](const Field& field) {
    const std::string column = concat('#', ++position);
    // The C API cannot name this type.
    return concat(field.type.name() == "GEOMETRY" ? concat("st_geomfromwkb(", column, ')') : column,
                  " AS ", quoteName(field.name.empty() ? concat('v', position - 1) : field.name));
  };
  return concat("SELECT ", join(fields, ", ", select), " FROM system.main.", kLentRowsFunction, '(',
                quoteString(key), ')');
}

}  // namespace kiln
