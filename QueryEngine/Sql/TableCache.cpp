#include "QueryEngine/Sql/TableCache.h"

#include <algorithm>

#include "QueryEngine/DuckDb/ParquetRows.h"
#include "QueryEngine/DuckDb/Sources.h"
#include "QueryEngine/Plan/PlanDocument.h"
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

TableCache::TableCache(std::shared_ptr<Database> database, std::shared_ptr<Connection> connection,
                       Scratch& scratch, std::shared_ptr<Registry> registry)
    : database_(std::move(database)),
      connection_(std::move(connection)),
      parquet_(duckDbParquetReader(scratch), database_->threads(),
               [registry = std::move(registry)] { registry->dropOutdatedQueries(); }) {}

void TableCache::outdate(const Statement& statement) {
  const auto changed = statement.tablesChanged();
  // Any statement may lead to a checkpoint.
  std::erase_if(entries_, [&](const Entry& entry) {
    return entry.hasGaps || !changed || changed->contains(lowerCase(entry.reference.table));
  });
  // What DuckDB reads for Kiln may depend on any setting or variable, and on a type by its name.
  const std::string& verb = statement.verb();
  const bool maySet = verb == "set" || verb == "reset" || verb == "pragma";
  if (maySet || !changed || statement.mentions("type")) calls_.clear();
  if (!maySet) return;
  parquet_.dropIf(&ParquetFiles::dependsOnSettings);
  if (statement.names("preserve_insertion_order")) entries_.clear();
}

void TableCache::outdateAll() {
  calls_.clear();
  entries_.clear();
  parquet_.dropIf(&ParquetFiles::dependsOnSettings);
}

void TableCache::dropChangedFiles() {
  sweeper_.sweepIfDue([this] {
    parquet_.dropIf([](const ParquetFiles& files) { return !files.stamps.isCurrent(); });
    std::erase_if(calls_, [](const auto& entry) { return !entry.second->files.isCurrent(); });
  });
}

TablePtr TableCache::openParquet(const TableReference& reference, const Plan& pruned, size_t table,
                                 FileWatch& files, bool mayOverlap, const StopToken& stop) {
  std::shared_ptr<const ParquetFiles> known = parquet_.find(reference);
  if (!known || !known->stamps.isCurrent()) {
    parquet_.dropIf([&](const ParquetFiles& list) { return &list == known.get(); });
    known = parquet_.add(reference, watchRegularFiles(reference.files), stop);
  }
  files.add(known->stamps);
  return parquet_.tableFor(known, findNeeds(pruned, table, *known), mayOverlap);
}

TablePtr TableCache::openStored(const TableReference& reference, const Settings& settings,
                                bool inTransaction, const StopToken& stop) {
  const auto known = std::ranges::find(entries_, reference, &Entry::reference);
  if (known != entries_.end()) return known->table;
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

std::shared_ptr<ReaderCall> TableCache::describeCall(const Statement& call,
                                                     const std::vector<std::string>& paths,
                                                     bool mayKeep, const StopToken& stop) {
  const std::vector<std::string> files =
      expandGlob(concat('[', join(paths, ", ", quoteString), ']'), *connection_, stop);
  if (files.empty()) throw UnsupportedError(concat("Kiln finds no regular file for ", call.text()));

  FileWatch watch = watchRegularFiles(files);
  BoundSql sql = boundSql(call);
  const std::pair key(sql.text, sql.values);
  if (const auto known = calls_.find(key);
      known != calls_.end() && known->second->files == watch && watch.isCurrent()) {
    return known->second;
  }
  auto reader = std::make_shared<ReaderCall>(
      std::move(sql), displayName(files), std::move(watch),
      describeQuery("FROM " + overVariables(call), *connection_, stop));
  if (mayKeep) calls_[key] = reader;
  return reader;
}

TablePtr TableCache::openCall(ReaderCall& reader, const std::vector<Field>& schema,
                              const Plan& pruned, size_t table, const Settings& settings) {
  if (!settings.scansInOrder) throw notSupported("CSV or JSON without preserve_insertion_order");
  bool isWhole = false;
  if (!reader.call.text.starts_with("system.main.read_csv")) {
    forEachNode(pruned, [&](const Node& node) {
      const auto* scan = node.as<Scan>();
      isWhole |= scan != nullptr && scan->table == table && scan->columns.size() == schema.size();
    });
  }
  TablePtr& rows = isWhole ? reader.wholeTable : reader.table;
  // On the user's connection, whose variables and settings the options may use.
  if (!rows) {
    rows = std::make_shared<Table>(
        reader.name,
        openQuery({reader.name, schema, reader.files, database_, connection_}, reader.call));
  }
  return rows;
}

}  // namespace kiln
