#include "QueryEngine/Sql/TableCache.h"

#include <algorithm>
#include <filesystem>

#include "QueryEngine/DuckDb/ParquetRows.h"
#include "QueryEngine/DuckDb/Sources.h"
#include "Shared/Text.h"
#include "kiln/Error.h"

namespace kiln {
namespace {

FileWatch watchRegularFiles(const std::vector<std::string>& paths) {
  FileWatch files;
  for (const std::string& path : paths) {
    if (!files.add(path)) {
      throw UnsupportedError(
          concat("Kiln reads only regular local files, and ", path, " is not one"));
    }
  }
  return files;
}

/// The name of one file, or of the folder of several.
std::string displayName(const std::vector<std::string>& files) {
  if (files.empty()) return "(no files)";
  const std::filesystem::path first = files[0];
  const std::string folder = first.parent_path().filename().string();
  return files.size() == 1 || folder.empty() ? first.stem().string() : folder;
}

/// Drops a table of the scratch database.
struct TableOwner {
  std::shared_ptr<Database> database;
  std::string table;

  TableOwner(std::shared_ptr<Database> owningDatabase, std::string name)
      : database(std::move(owningDatabase)), table(std::move(name)) {}
  TableOwner(const TableOwner&) = delete;
  TableOwner& operator=(const TableOwner&) = delete;
  ~TableOwner() {
    try {
      Connection(database).tryExecute("DROP TABLE IF EXISTS " + table);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it goes with its database.
    }
  }
};

}  // namespace

void TableCache::outdate(const Statement& statement) {
  const auto changed = statement.tablesChanged();
  // Any statement may lead to a checkpoint.
  std::erase_if(entries_, [&](const Entry& entry) {
    return !entry.reference.isParquet() &&
           (entry.hasGaps || !changed || changed->contains(lowerCase(entry.reference.table)));
  });
  // These decide what the times in a CSV mean, and the order in which DuckDB's tables are read.
  const auto names = [&](std::string_view setting) {
    return std::ranges::any_of(
        statement.tokens(), [&](const Token& token) { return lowerCase(token.text) == setting; });
  };
  const std::string& verb = statement.verb();
  if (verb != "set" && verb != "reset" && verb != "pragma") return;
  if (names("timezone") || names("zone") || names("calendar")) csvs_.clear();
  if (names("preserve_insertion_order")) {
    std::erase_if(entries_, [](const Entry& entry) { return !entry.reference.isParquet(); });
  }
}

bool TableCache::dropChangedFiles() {
  const size_t dropped =
      std::erase_if(entries_, [](const Entry& entry) { return !entry.files.unchanged(); }) +
      std::erase_if(csvs_, [](const auto& entry) { return !entry.second->files.unchanged(); });
  return dropped != 0;
}

const TableCache::Entry* TableCache::find(const TableReference& reference) const {
  const auto found = std::ranges::find(entries_, reference, &Entry::reference);
  return found == entries_.end() ? nullptr : &*found;
}

ParquetTable& TableCache::openParquet(const TableReference& reference, FileWatch& files,
                                      const StopToken& stop) {
  const Entry* entry = find(reference);
  if (entry == nullptr) {
    const FileWatch watch = watchRegularFiles(reference.files);
    auto table = std::make_shared<ParquetTable>(
        displayName(reference.files), std::make_shared<ParquetFiles>(reference, watch, stop),
        duckDbParquetReader(scratch_), database_->threads());
    entry = &entries_.emplace_back(
        Entry{.reference = reference, .parquet = std::move(table), .files = watch});
  }
  files.add(entry->files);
  return *entry->parquet;
}

TablePtr TableCache::openStored(const TableReference& reference, const Settings& settings,
                                bool inTransaction, const StopToken& stop) {
  if (const Entry* entry = find(reference)) return entry->table;
  const bool isPrivate = inTransaction || reference.catalog == "temp";
  const StoredSource stored = openStoredTable(
      {.sqlName = concat(quoteName(reference.catalog), '.', quoteName(reference.schemaName), '.',
                         quoteName(reference.table)),
       .schema = reference.schema,
       .database = database_,
       .onlyConnection = isPrivate ? connection_ : nullptr,
       .scansInOrder = settings.scansInOrder},
      stop);
  entries_.push_back({.reference = reference,
                      .table = std::make_shared<Table>(reference.table, stored.source),
                      .hasGaps = stored.hasGaps});
  return entries_.back().table;
}

std::shared_ptr<CsvRelation> TableCache::describeCsv(const std::string& relation,
                                                     const std::vector<std::string>& paths,
                                                     const StopToken& stop) {
  const std::vector<std::string> files =
      expandGlob(concat('[', join(paths, ", ", quoteString), ']'), *connection_, stop);
  if (files.empty()) throw UnsupportedError(concat("Kiln finds no regular file for ", relation));

  FileWatch watch = watchRegularFiles(files);
  const auto known = csvs_.find(relation);
  if (known != csvs_.end() && known->second->files == watch) return known->second;
  auto csv = std::make_shared<CsvRelation>(
      CsvRelation{.sql = relation,
                  .name = displayName(files),
                  .files = std::move(watch),
                  .columns = describeQuery("FROM " + relation, *connection_, stop)});
  return csvs_[relation] = std::move(csv);
}

TablePtr TableCache::openCsv(CsvRelation& csv, const std::vector<Field>& schema,
                             const StopToken& stop) {
  if (csv.table) return csv.table;
  const auto owner =
      std::make_shared<TableOwner>(scratch_.database(), concat("csv", parsedCsvs_++));
  Connection connection(owner->database);
  connection.execute(concat("CREATE TABLE ", owner->table, " AS FROM ", csv.sql), stop);
  if (!csv.files.unchanged() || describeQuery(owner->table, connection, stop) != csv.columns) {
    throw InputError(concat(csv.sql, " changed while it was read"));
  }
  const StoredSource stored = openStoredTable(
      {.sqlName = owner->table, .schema = schema, .database = owner->database, .owner = owner},
      stop);
  return csv.table = std::make_shared<Table>(csv.name, stored.source);
}

}  // namespace kiln
