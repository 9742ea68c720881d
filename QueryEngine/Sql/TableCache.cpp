#include "QueryEngine/Sql/TableCache.h"

#include <algorithm>

#include "QueryEngine/DuckDb/ParquetRows.h"
#include "QueryEngine/Plan/PlanDocument.h"
#include "QueryEngine/Sql/ChooseLeaves.h"
#include "QueryEngine/Sql/Parameters.h"
#include "Shared/Text.h"
#include "Shared/Unsupported.h"
#include "kiln/Error.h"

namespace kiln {
namespace {

/// Between two queries. Finding where each lies takes about as long as making it.
constexpr size_t kMostEdits = 16;

/// @param remote  Of the URLs among them.
FileWatch watchRegularFiles(const std::vector<std::string>& paths, FileWatch remote) {
  FileWatch files = std::move(remote);
  for (const std::string& path : paths) {
    if (!isUrl(path) && !files.add(path)) {
      throw UnsupportedError(concat("Kiln reads only regular files, and ", path, " is not one"));
    }
  }
  return files;
}

}  // namespace

struct TableCache::Shared {
  ParquetCache parquet;
  /// Under whose settings the files that depend on them were read.
  std::shared_ptr<Scratch> reader;
  std::vector<Entry> committed;
  uint64_t version = 0;  ///< Of the database, as of which those hold.
};

std::shared_ptr<TableCache::Shared> TableCache::makeShared(unsigned threads,
                                                           std::shared_ptr<Registry> registry) {
  return std::make_shared<Shared>(
      ParquetCache(threads, [registry = std::move(registry)] { registry->dropOutdatedQueries(); }));
}

TableCache::TableCache(std::shared_ptr<Database> database, std::shared_ptr<Connection> connection,
                       std::shared_ptr<Scratch> scratch, std::shared_ptr<Shared> shared,
                       RemoteFiles& remote)
    : database_(std::move(database)),
      connection_(std::move(connection)),
      scratch_(std::move(scratch)),
      shared_(std::move(shared)),
      remote_(remote) {}

void TableCache::drop(const Names& changed) {
  for (std::vector<Entry>* entries : {&own_, &shared_->committed}) {
    std::erase_if(*entries, [&](const Entry& entry) {
      return !changed || changed->contains(lowerCase(entry.reference.table));
    });
    // Any statement may lead to a checkpoint.
    for (Entry& entry : *entries) entry.mayHaveChanged |= entry.rows && entry.rows->hasGaps();
  }
  if (!changed) changedInTransaction_.reset();
  if (changed && changedInTransaction_)
    changedInTransaction_->insert(changed->begin(), changed->end());
}

void TableCache::follow(std::vector<Entry>& entries, const std::string& table,
                        const TableEdit* edit) {
  const auto isNested = [&](const Field& field) {  // DuckDB moves a row to set such a column.
    return (field.type.id() == TypeId::Other || field.type.isNested()) &&
           edit->columns.contains(lowerCase(field.name));
  };
  for (Entry& entry : entries) {
    if (lowerCase(entry.reference.table) != table) continue;
    entry.mayHaveChanged = true;
    if (edit == nullptr) continue;
    entry.edits.push_back(*edit);
    if (entry.edits.size() > kMostEdits || (edit->deletes && !edit->rowsByBlock) ||
        std::ranges::any_of(entry.reference.schema, isNested)) {
      entry.rows = nullptr;
    }
  }
  std::erase_if(entries, [](const Entry& entry) { return entry.mayHaveChanged && !entry.rows; });
}

void TableCache::follow(const std::string& table, const TableEdit* edit) {
  follow(own_, table, edit);
  if (!inTransaction_) return follow(shared_->committed, table, edit);
  std::vector<TableEdit>& edits = editedInTransaction_[table];
  if (edit != nullptr && edits.size() <= kMostEdits) edits.push_back(*edit);
}

void TableCache::noteEdit(const std::string& table, const TableEdit& edit) {
  follow(table, &edit);
  drop(Names(std::in_place));
}

bool TableCache::gainsByEdit(const std::string& table) const {
  const auto gains = [&](const Entry& entry) {
    return lowerCase(entry.reference.table) == table && entry.rows && entry.rows->holdsManyRows();
  };
  const auto edited = editedInTransaction_.find(table);
  return (edited == editedInTransaction_.end() || edited->second.size() <= kMostEdits) &&
         (std::ranges::any_of(own_, gains) || std::ranges::any_of(shared_->committed, gains));
}

void TableCache::outdate(const Statement& statement) {
  const Names changed = statement.tablesChanged();
  const bool onlyAppends = changed && statement.verb() == "insert" &&
                           !statement.mentions("conflict") && !statement.mentions("replace");
  for (const std::string& name : onlyAppends ? *changed : std::set<std::string>()) {
    follow(name, nullptr);
  }
  drop(onlyAppends ? Names(std::in_place) : changed);
  // What DuckDB reads for Kiln may depend on any setting or variable, and on a type by its name.
  const std::string& verb = statement.verb();
  const bool maySet = verb == "set" || verb == "reset" || verb == "pragma";
  if (maySet || !changed || statement.mentions("type")) calls_.clear();
  if (!maySet) return;
  shared_->parquet.dropIf(&ParquetFiles::dependsOnSettings);
  if (statement.names("preserve_insertion_order")) drop(std::nullopt);
}

void TableCache::outdateAll() {
  drop(std::nullopt);
  outdateOwn();
}

void TableCache::outdateOwn() {
  calls_.clear();
  own_.clear();
  wasAlone_ = false;
  shared_->parquet.dropIf(&ParquetFiles::dependsOnSettings);
}

void TableCache::catchUp(uint64_t version) {
  if (std::exchange(shared_->version, version) != version) shared_->committed.clear();
}

void TableCache::noteChange(uint64_t version) {
  if (shared_->version == version) ++shared_->version;
}

void TableCache::beginTransaction() {
  inTransaction_ = true;
  changedInTransaction_.emplace();
  // They are its snapshot too, until any connection changes something.
  own_.insert(own_.end(), shared_->committed.begin(), shared_->committed.end());
  wasAlone_ = true;
}

void TableCache::endTransaction(bool committed) {
  // Others may have loaded the old rows again since the transaction changed them.
  drop(std::exchange(changedInTransaction_, std::nullopt));
  const auto edited = std::exchange(editedInTransaction_, {});
  const std::vector<Entry> seen = committed && wasAlone_ ? own_ : std::vector<Entry>();
  std::erase_if(own_, [&](const Entry& entry) {
    return entry.reference.catalog != "temp" || edited.contains(lowerCase(entry.reference.table));
  });
  calls_.clear();
  inTransaction_ = false;
  if (!committed) return;
  for (const auto& [table, edits] : edited) {
    follow(table, nullptr);
    for (const TableEdit& edit : edits) follow(table, &edit);
  }
  for (const Entry& entry : seen) {  // What it saw last is now what everybody sees.
    if (entry.reference.catalog == "temp" || !entry.rows || !entry.rows->holdsManyRows()) continue;
    std::erase_if(shared_->committed,
                  [&](const Entry& old) { return old.reference == entry.reference; });
    shared_->committed.emplace_back(entry).mayHaveChanged = true;
  }
}

void TableCache::dropChangedFiles() {
  sweeper_.sweepIfDue([this] {
    shared_->parquet.dropIf([](const ParquetFiles& files) { return !files.stamps.seemsCurrent(); });
    std::erase_if(calls_, [](const auto& entry) { return !entry.second->files.seemsCurrent(); });
  });
}

TablePtr TableCache::openParquet(const TableReference& reference, Plan& pruned, size_t table,
                                 FileWatch& files, bool mayOverlap, const StopToken& stop) {
  ParquetCache& parquet = shared_->parquet;
  if (std::exchange(shared_->reader, scratch_) != scratch_)
    parquet.dropIf(&ParquetFiles::dependsOnSettings);
  const FileWatch remote = remote_.locate(reference.files, stop);
  std::shared_ptr<const ParquetFiles> known = parquet.find(reference);
  if (!known || !known->stamps.seemsCurrent()) {
    parquet.dropIf([&](const ParquetFiles& list) { return &list == known.get(); });
    known = parquet.add(reference, watchRegularFiles(reference.files, remote), stop);
  }
  files.add(known->stamps);
  if (known->schema.size() > reference.schema.size()) chooseLeaves(pruned, table, *known);
  return parquet.tableFor(known, findNeeds(pruned, table, *known), mayOverlap,
                          duckDbParquetReader(scratch_));
}

TablePtr TableCache::openStored(const TableReference& reference, const Settings& settings,
                                const StopToken& stop) {
  const bool isPrivate = inTransaction_ || reference.catalog == "temp";
  std::vector<Entry>& entries = isPrivate ? own_ : shared_->committed;
  const QueriedRows rows{
      .name = concat(quoteName(reference.catalog), '.', quoteName(reference.schemaName), '.',
                     quoteName(reference.table)),
      .schema = reference.schema,
      .database = database_,
      .onlyConnection = isPrivate ? connection_ : nullptr};
  if (const auto known = std::ranges::find(entries, reference, &Entry::reference);
      known != entries.end()) {
    if (known->mayHaveChanged) {
      if (const auto next = known->rows->next(rows, known->edits, stop)) {
        *known = {reference, std::make_shared<Table>(reference.table, next), next};
      }
      known->mayHaveChanged = false;
    }
    return known->table;
  }
  const auto source = StoredRows::open(rows, settings.scansInOrder, stop);
  return entries
      .emplace_back(reference, std::make_shared<Table>(reference.table, source),
                    std::dynamic_pointer_cast<StoredRows>(source))
      .table;
}

std::shared_ptr<ReaderCall> TableCache::describeCall(const Statement& call,
                                                     const std::vector<std::string>& paths,
                                                     bool mayKeep, const StopToken& stop) {
  const std::vector<std::string> files =
      expandGlob(concat('[', join(paths, ", ", quoteString), ']'), *connection_, stop);
  if (files.empty()) throw UnsupportedError(concat("Kiln finds no regular file for ", call.text()));

  FileWatch watch = watchRegularFiles(files, remote_.locate(files, stop));
  BoundSql sql = boundSql(call);
  const std::pair key(sql.text, sql.values);
  if (const auto known = calls_.find(key);
      known != calls_.end() && known->second->files == watch && watch.seemsCurrent()) {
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
