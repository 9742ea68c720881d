#pragma once

#include <memory>
#include <string>
#include <vector>

#include "QueryEngine/Readers/Parquet/ChooseRowGroups.h"
#include "QueryEngine/Storage/Table.h"

namespace kiln {

/// What is kept of some Parquet files from query to query: the whole table, or while queries have
/// needed little of it, tables of some row groups.
class ParquetTable {
 public:
  ParquetTable(std::string name, std::shared_ptr<const ParquetFiles> files,
               ForeignParquetReader foreign, unsigned threads)
      : name_(std::move(name)),
        files_(std::move(files)),
        foreign_(std::move(foreign)),
        threads_(threads) {}

  /// A table with every row that the plan's scans of `Scan::table` can let through.
  TablePtr tableFor(const Plan& plan, size_t table);

  /// Whether DuckDB may convert any value, as between zoned and plain timestamps.
  bool dependsOnSettings() const;

 private:
  struct Version {
    ParquetNeeds holds;
    TablePtr table;
  };

  std::string name_;
  std::shared_ptr<const ParquetFiles> files_;
  ForeignParquetReader foreign_;
  unsigned threads_;
  std::vector<Version> versions_;
  uint64_t rowsInSubsets_ = 0;  ///< Over all that were ever made.
};

}  // namespace kiln
