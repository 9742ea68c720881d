#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "QueryEngine/Readers/FileWatch.h"
#include "QueryEngine/Readers/Parquet/Footer.h"
#include "QueryEngine/Readers/TableReference.h"
#include "QueryEngine/Storage/KeptSegments.h"
#include "kiln/ArrowAbi.h"

namespace kiln {

/// One version of one file, and what has been decoded of it, for all the tables that have it.
struct ParquetFile {
  /// @throws InputError  Its footer cannot be read.
  explicit ParquetFile(const std::string& path);

  FileWatch stamp;
  parquet::Footer footer;
  /// By leaf and row group. A leaf's are made when first asked for.
  std::map<const parquet::Leaf*, std::vector<KeptSegments>> kept;
  std::mutex mutex;  ///< Of that map.
};

using ParquetFileOpener = std::function<std::shared_ptr<ParquetFile>(const std::string& path)>;

/// A table's Parquet files, as their footers describe them. Thread-safe.
struct ParquetFiles {
  struct File {
    std::string path;
    std::shared_ptr<ParquetFile> stored;
    /// For each of the table's fields, the leaf that holds its values just as the table has them.
    /// Null where it takes DuckDB to convert them, or they come from elsewhere.
    std::vector<const parquet::Leaf*> leaves;
    /// By field and row group, for those without a leaf, whose values depend on the table.
    mutable std::map<size_t, std::vector<KeptSegments>> converted;

    const parquet::Footer& footer() const { return stored->footer; }
  };
  struct Group {
    const File* file;
    const parquet::RowGroup* rows;
  };

  /// @param watch  The files of `reference`. A read fails once they have changed.
  /// @param open  Finds files that other tables share. Without it, no segments are kept.
  /// @throws InputError  A footer cannot be read.
  ParquetFiles(TableReference reference, FileWatch watch, const StopToken& stop,
               const ParquetFileOpener& open = {});
  ParquetFiles(const ParquetFiles&) = delete;
  ParquetFiles& operator=(const ParquetFiles&) = delete;

  /// Whether DuckDB may convert any value by them, as between zoned and plain timestamps.
  bool dependsOnSettings() const;
  /// Null if none are kept.
  KeptSegments* segmentsOf(const Group& group, size_t field) const;

  TableReference table;
  FileWatch stamps;
  std::vector<File> files;
  std::vector<Group> groups;  ///< Of all files, in the order of the table's rows.
  bool keepsSegments;
};

/// For each of `ParquetFiles::groups`, whether it is wanted.
using RowGroupChoice = std::vector<bool>;

/// Reads some fields of the rows of one file from `begin` to `end`.
using ForeignParquetReader = std::function<Owned<ArrowArrayStream>(
    const ParquetFiles& files, const ParquetFiles::File& file, uint64_t begin, uint64_t end,
    std::span<const size_t> fields, const StopToken& stop)>;

}  // namespace kiln
