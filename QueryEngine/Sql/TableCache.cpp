#include "QueryEngine/Sql/TableCache.h"

#include <algorithm>

#include "QueryEngine/DuckDb/ParquetRows.h"
#include "QueryEngine/DuckDb/Sources.h"
#include "QueryEngine/Sql/Parameters.h"
#include "Shared/Text.h"
#include "Shared/Unsupported.h"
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

}  // namespace

void TableCache::outdate(const Statement& statement) {
  const auto changed = statement.tablesChanged();
  // Any statement may lead to a checkpoint.
  std::erase_if(entries_, [&](const Entry& entry) {
    return !entry.reference.isParquet() &&
           (entry.hasGaps || !changed || changed->contains(lowerCase(entry.reference.table)));
  });
  // What DuckDB reads for Kiln may depend on any setting or variable, and on a type by its name.
  const std::string& verb = statement.verb();
  const bool maySet = verb == "set" || verb == "reset" || verb == "pragma";
  if (maySet || !changed || statement.mentions("type")) csvs_.clear();
  if (!maySet) return;
  std::erase_if(entries_, [&](const Entry& entry) {
    return entry.parquet ? entry.parquet->dependsOnSettings()
                         : statement.names("preserve_insertion_order");
  });
}

void TableCache::outdateAll() {
  csvs_.clear();
  std::erase_if(entries_, [](const Entry& entry) {
    return !entry.parquet || entry.parquet->dependsOnSettings();
  });
}

void TableCache::dropChangedFiles() {
  std::erase_if(entries_, [](const Entry& entry) { return !entry.files.isCurrent(); });
  std::erase_if(csvs_, [](const auto& entry) { return !entry.second->files.isCurrent(); });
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
      {.name = concat(quoteName(reference.catalog), '.', quoteName(reference.schemaName), '.',
                      quoteName(reference.table)),
       .schema = reference.schema,
       .database = database_,
       .onlyConnection = isPrivate ? connection_ : nullptr},
      settings.scansInOrder, stop);
  entries_.push_back({.reference = reference,
                      .table = std::make_shared<Table>(reference.table, stored.source),
                      .hasGaps = stored.hasGaps});
  return entries_.back().table;
}

std::shared_ptr<CsvRelation> TableCache::describeCsv(const Statement& call,
                                                     const std::vector<std::string>& paths,
                                                     bool mayKeep, const StopToken& stop) {
  const std::vector<std::string> files =
      expandGlob(concat('[', join(paths, ", ", quoteString), ']'), *connection_, stop);
  if (files.empty()) throw UnsupportedError(concat("Kiln finds no regular file for ", call.text()));

  FileWatch watch = watchRegularFiles(files);
  BoundSql sql = boundSql(call);
  const std::pair key(sql.text, sql.values);
  if (const auto known = csvs_.find(key); known != csvs_.end() && known->second->files == watch) {
    return known->second;
  }
  auto csv = std::make_shared<CsvRelation>(
      std::move(sql), displayName(files), std::move(watch),
      describeQuery("FROM " + overVariables(call), *connection_, stop));
  if (mayKeep) csvs_[key] = csv;
  return csv;
}

TablePtr TableCache::openCsv(CsvRelation& csv, const std::vector<Field>& schema,
                             const Settings& settings) {
  if (!settings.scansInOrder) throw notSupported("read_csv without preserve_insertion_order");
  // On the user's connection, whose variables and settings the options may use.
  if (!csv.table) {
    csv.table = std::make_shared<Table>(
        csv.name, openQuery({csv.name, schema, csv.files, database_, connection_}, csv.call));
  }
  return csv.table;
}

}  // namespace kiln
