#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "QueryEngine/Readers/Parquet/ChooseRowGroups.h"
#include "QueryEngine/Storage/Table.h"

namespace kiln {

/// What is kept of Parquet files: each file's segments, whichever lists of files and
/// filters ask for them, and the tables that were assembled from those.
class ParquetCache {
 public:
  using FilesPtr = std::shared_ptr<const ParquetFiles>;

  /// @param onRetired  Called when tables have been retired.
  ParquetCache(unsigned threads, std::function<void()> onRetired)
      : threads_(threads), onRetired_(std::move(onRetired)) {}

  /// Null until it is added.
  FilesPtr find(const TableReference& reference) const;
  /// @throws InputError  A footer cannot be read.
  FilesPtr add(const TableReference& reference, FileWatch watch, const StopToken& stop);
  /// Files that have not changed keep their segments.
  void dropIf(const std::function<bool(const ParquetFiles&)>& isOutdated);

  /// A table with at least the groups that are needed.
  /// @throws UnsupportedError  It would overlap another, and may not.
  TablePtr tableFor(const FilesPtr& files, const ParquetNeeds& needs, bool mayOverlap,
                    const ForeignParquetReader& foreign);

 private:
  struct Assembly {
    FilesPtr files;
    RowGroupChoice groups;
    TablePtr table;  ///< Null once retired.
    /// It was asked for again after that, and so is not retired twice.
    bool isRecurring = false;
  };
  void retireOverlapped(const ParquetFiles& files, const ParquetNeeds& needs, bool mayOverlap);

  unsigned threads_;
  std::function<void()> onRetired_;
  std::map<std::string, std::shared_ptr<ParquetFile>> files_;  ///< By canonical path.
  std::vector<FilesPtr> lists_;
  std::vector<Assembly> assemblies_;  ///< The oldest first.
};

}  // namespace kiln
