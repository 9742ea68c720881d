#pragma once

#include <map>
#include <set>

#include "QueryEngine/Extension/Guest.h"
#include "QueryEngine/Extension/Writes.h"
#include "duckdb/catalog/catalog_entry/duck_table_entry.hpp"

namespace kiln::extension {

Writes::Subject subjectOf(TableCatalogEntry& table);

/// Kiln's copies of the host's tables: one of each, with the columns that queries have used. Each
/// version of a table has a name of its own in Kiln, so a query gets its version or fails.
class ResidentTables {
 public:
  ResidentTables(Guest& guest, Writes& writes) : guest_(guest), writes_(writes) {}

  /// What a query reads of a table. In Kiln, column `i` is called `c<i>`.
  struct Use {
    DuckTableEntry* table = nullptr;
    std::string name;
    std::set<idx_t> columns;
  };

  /// Kiln's name for the table as the transaction of `context` sees it.
  /// @throws Declined  That may not be its latest state.
  std::string nameOf(ClientContext& context, DuckTableEntry& table, Writes::Time began);

  /// Whether a write has outdated the table's copy, and no query has asked so since.
  bool hasJustChanged(const Use& use);

  /// Copies what Kiln lacks, in the transaction of `context`.
  /// @throws Declined  Kiln cannot take it.
  void load(ClientContext& context, const Use& use);

  /// Frees the copies of tables that no longer exist.
  void dropOrphans(ClientContext& context);

 private:
  struct Copy {
    weak_ptr<DataTable> source;
    Writes::Time version = 0;
    idx_t rows = 0;  ///< Shows the appends that DuckDB's own functions make without a plan.
    std::string name;
    bool isFresh = false;  ///< It replaces an older version, and no query has asked for it.

    std::string loadedName;  ///< What Kiln holds, which may be an older version.
    std::set<idx_t> loadedColumns;
  };

  Guest& guest_;
  Writes& writes_;
  std::mutex mutex_;
  std::map<const DataTable*, Copy> copies_;
  std::vector<std::string> orphans_;
  uint64_t names_ = 0;
};

}  // namespace kiln::extension
