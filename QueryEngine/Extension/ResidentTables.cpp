#include "QueryEngine/Extension/ResidentTables.h"

#include "QueryEngine/Extension/TableRows.h"
#include "duckdb/storage/data_table.hpp"
#include "duckdb/transaction/duck_transaction.hpp"

namespace kiln::extension {

Writes::Subject subjectOf(TableCatalogEntry& table) {
  return reinterpret_cast<Writes::Subject>(table.GetStorage().GetDataTableInfo().get());
}

std::string ResidentTables::nameOf(ClientContext& context, DuckTableEntry& table,
                                   Writes::Time began) {
  DataTable& storage = table.GetStorage();
  // This takes the snapshot, so no write between `began` and it escapes the test below.
  DuckTransaction& transaction = DuckTransaction::Get(context, table.catalog);
  const std::scoped_lock lock(mutex_);
  const idx_t rows = storage.GetTotalRows();
  const std::optional<Writes::Time> version = writes_.version(subjectOf(table), began);
  if (!version || transaction.GetLocalStorage().Find(storage)) {
    throw Declined{"the table " + table.name +
                   " has changes that are not committed, or are newer than this transaction"};
  }
  Copy& copy = copies_[&storage];
  if (copy.source.expired()) {
    if (!copy.loadedName.empty()) orphans_.push_back(copy.loadedName);
    copy = {.source = storage.shared_from_this()};
  }
  if (copy.name.empty() || copy.version != *version || copy.rows != rows) {
    copy.version = *version;
    copy.rows = rows;
    copy.name = "host_table_" + std::to_string(++names_);
    copy.isFresh = !copy.loadedName.empty();
  }
  return copy.name;
}

bool ResidentTables::hasJustChanged(const Use& use) {
  const std::scoped_lock lock(mutex_);
  return std::exchange(copies_.at(&use.table->GetStorage()).isFresh, false);
}

void ResidentTables::load(ClientContext& context, const Use& use) {
  const DataTable* storage = &use.table->GetStorage();
  Copy copy;
  const auto isLoaded = [&] {
    const std::scoped_lock lock(mutex_);
    copy = copies_.at(storage);
    return copy.loadedName == use.name && std::ranges::includes(copy.loadedColumns, use.columns);
  };
  const auto note = [&](const std::string& name, const std::set<idx_t>& columns) {
    const std::scoped_lock lock(mutex_);
    copies_.at(storage).loadedName = name;
    copies_.at(storage).loadedColumns = columns;
  };
  if (isLoaded()) return;
  const auto turn = guest_.lockTables(context);
  if (isLoaded()) return;
  if (copy.name != use.name) throw Declined{"the table " + use.table->name + " has just changed"};

  if (!copy.loadedName.empty() && copy.loadedName != use.name) {
    note("", copy.loadedColumns);
    guest_.call(context, [&](Session& session) { session.unregister(copy.loadedName); });
  }
  std::set<idx_t> columns = copy.loadedColumns;
  columns.insert(use.columns.begin(), use.columns.end());
  Owned<ArrowArrayStream> rows = readTable(context, *use.table, columns);
  guest_.call(context, [&](Session& session) {
    session.registerTable(use.name, SessionTable(std::move(rows)));
    note(use.name, columns);
  });
}

void ResidentTables::dropOrphans(ClientContext& context) {
  std::vector<std::string> orphans;
  {
    const std::scoped_lock lock(mutex_);
    std::erase_if(copies_, [&](const auto& entry) {
      const Copy& copy = entry.second;
      const bool isGone = copy.source.expired();
      if (isGone && !copy.loadedName.empty()) orphans_.push_back(copy.loadedName);
      return isGone;
    });
    orphans.swap(orphans_);
  }
  for (const std::string& name : orphans)
    guest_.call(context, [&](Session& session) { session.unregister(name); });
}

}  // namespace kiln::extension
