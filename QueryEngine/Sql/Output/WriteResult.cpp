#include "QueryEngine/Sql/Output/WriteResult.h"

#include <nanoarrow/nanoarrow_ipc.hpp>

#include <algorithm>
#include <cstdio>

#include "QueryEngine/Arrow/ArrowStream.h"
#include "QueryEngine/DuckDb/OrderedRows.h"
#include "QueryEngine/Readers/Credentials.h"
#include "QueryEngine/Readers/FileWatch.h"
#include "QueryEngine/Sql/Output/StagedOutput.h"
#include "QueryEngine/Sql/Output/WriteFiles.h"
#include "QueryEngine/Sql/StreamedRows.h"
#include "Shared/Text.h"

namespace kiln {
namespace {

/// Each batch brings a copy of an ENUM's values, and a file can hold only one.
void shareDictionaries(ArrowArray& array, const ArrowArray& first) {  // NOLINT(misc-no-recursion)
  if (array.dictionary != nullptr) array.dictionary = first.dictionary;
  for (int64_t i = 0; i < array.n_children; ++i)
    shareDictionaries(*array.children[i], *first.children[i]);
}

/// An Arrow IPC file, not compressed, so that a reader can map it.
void writeArrow(Result result, const std::filesystem::path& path, const StopToken& stop) {
  const auto failSystem = [] {
    throw std::filesystem::filesystem_error("", std::error_code(errno, std::generic_category()));
  };
  std::unique_ptr<FILE, int (*)(FILE*)> file(fopen(path.c_str(), "wbe"), fclose);
  if (!file) failSystem();

  std::exception_ptr failure;  // nanoarrow would keep only its text.
  size_t position = 0;
  std::shared_ptr<Owned<ArrowArray>> first;
  const auto next = [&] {
    try {
      stop.check();
      const auto batch = std::make_shared<Owned<ArrowArray>>(
          position < result.batches.size() ? std::move(result.batches[position++])
          : result.more                    ? result.more->next()
                                           : Owned<ArrowArray>());
      if (!*batch) return Owned<ArrowArray>();
      if (!first) first = batch;
      Owned<ArrowArray> lent = borrow(**batch, batch);
      shareDictionaries(*lent.get(), **first);
      return lent;
    } catch (...) {
      failure = std::current_exception();
      throw;
    }
  };
  Owned<ArrowArrayStream> rows =
      functionStream([&] { return borrow(*result.schema, nullptr); }, next);

  nanoarrow::ipc::UniqueOutputStream output;
  nanoarrow::ipc::UniqueWriter writer;
  ArrowError error{};
  const bool isWritten = ArrowIpcOutputStreamInitFile(output.get(), file.get(), 0) == 0 &&
                         ArrowIpcWriterInit(writer.get(), output.get()) == 0 &&
                         ArrowIpcWriterStartFile(writer.get(), &error) == 0 &&
                         ArrowIpcWriterWriteArrayStream(writer.get(), rows.get(), &error) == 0 &&
                         ArrowIpcWriterFinalizeFile(writer.get(), &error) == 0;
  if (failure) std::rethrow_exception(failure);
  if (ferror(file.get()) != 0 || fclose(file.release()) != 0) failSystem();
  if (!isWritten) throw InputError(&error.message[0]);
}

void writeStagedArrow(Result result, const std::string& path, const StopToken& stop) try {
  if (isUrl(path)) throw InputError("an Arrow file can only be written to a local path");
  StagedOutput staged({.path = localPath(path)});
  writeArrow(std::move(result), staged.path(), stop);
  staged.commit();
} catch (const std::filesystem::filesystem_error& error) {
  throw InputError(concat("Cannot write ", path, ": ", error.code().message()));
} catch (const InputError& error) {
  throw InputError(concat("Cannot write ", plainPath(path), ": ", error.what()));
}

}  // namespace

void writeResult(Result result, const std::string& path, bool safeCsv, Scratch& scratch,
                 FunctionRef<std::shared_ptr<Connection>(Lender)> connect, const StopToken& stop) {
  if (!result.schema) throw InputError(concat("There are no rows to write to ", plainPath(path)));
  if (result.gpu >= 0) throw InputError("The rows are on a GPU; run the query without onDevice");
  const std::string name = lowerCase(withoutQuery(path));
  if (name.ends_with(".arrow") || name.ends_with(".feather"))
    return writeStagedArrow(std::move(result), path, stop);

  const bool hasRows = result.more || std::ranges::any_of(result.batches, [](const auto& batch) {
                         return batch->length > 0;
                       });
  std::shared_ptr<ColumnSource> rows = takeRows(result);
  const auto connection = isUrl(path)
                              ? connect([&](const std::string&, const StopToken&) { return rows; })
                              : scratch.lending(rows);
  const auto ordered =
      result.native && !isUrl(path)
          ? OrderedRows::lend(scratch.database(), rows, !name.ends_with(".parquet"), stop)
          : nullptr;
  try {
    writeQuery(ordered ? ordered->select() : selectLent("", rows->schema()), hasRows, path,
               {[&](const std::string& sql) { return connection->query(sql, stop); },
                [&](const std::string& sql) { return connection->queryText(sql, stop); }, safeCsv});
  } catch (const Error&) {
    if (ordered) ordered->rethrowFailure();
    throw;
  }
}

}  // namespace kiln
