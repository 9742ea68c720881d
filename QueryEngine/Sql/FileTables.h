#pragma once

#include <map>
#include <string>
#include <vector>

#include "QueryEngine/DuckDb/Scratch.h"
#include "QueryEngine/Sql/Catalog.h"
#include "QueryEngine/Sql/ParquetScans.h"

namespace kiln {

/// Files that are named by a path alone: registered ones, and 'x.csv' in a FROM clause. Kiln works
/// out how to read them, and again when they change.
class FileTables {
 public:
  FileTables(Connection& connection, Catalog& catalog, Scratch& scratch, ParquetScans& parquet)
      : connection_(connection), catalog_(catalog), scratch_(scratch), parquet_(parquet) {}

  /// Makes a temporary view of a file, or of a folder or glob of files.
  void add(const std::string& table, const std::string& path, const StopToken& stop);

  /// Call it before anything may replace or drop one of those views.
  void noteDefinitions(const StopToken& stop);

  /// Drops that view, and says whether there was one.
  bool remove(const std::string& table, const StopToken& stop);

  /// Brings the views that `statement` uses up to date with their files.
  void refresh(const Statement& statement, const StopToken& stop);

  /// `statement` with options for each 'x.csv' that needs some; nothing if none does.
  std::optional<Statement> withCsvOptions(const Statement& statement, const StopToken& stop);

 private:
  struct Registration {
    std::string table;
    std::string path;
    /// As the catalog has it, which shows if the user replaced it. Nothing until that may happen.
    std::optional<std::string> definition;
    FileWatch files;
  };
  struct Inspection {
    FileWatch files;
    std::string relation;
  };

  /// Empty if no options are needed.
  std::string csvRelation(const std::string& pattern, const std::vector<std::string>& files,
                          const StopToken& stop);
  bool isReplaced(const Registration& entry, const StopToken& stop);
  std::string definitionOf(const std::string& table, const StopToken& stop);

  Connection& connection_;
  Catalog& catalog_;
  Scratch& scratch_;
  ParquetScans& parquet_;
  std::map<std::string, Registration> registrations_;  ///< By name in lower case.
  std::map<std::string, Inspection> inspections_;      ///< By pattern.
};

}  // namespace kiln
