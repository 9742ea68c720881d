#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "QueryEngine/Readers/FileWatch.h"
#include "QueryEngine/Readers/Parquet/Footer.h"
#include "QueryEngine/Readers/TableReference.h"
#include "QueryEngine/Storage/ColumnSource.h"

namespace kiln {

/// A table's Parquet files, as their footers describe them. Immutable.
struct ParquetFiles {
  struct File {
    std::string path;
    parquet::Footer footer;
    /// For each of the table's fields, the leaf that holds its values just as the table has them.
    /// Null where it takes DuckDB to convert them, or they come from elsewhere.
    std::vector<const parquet::Leaf*> leaves;
  };
  struct Group {
    const File* file;
    const parquet::RowGroup* rows;
  };

  /// @param watch  The files of `reference`. A read fails once they have changed.
  /// @throws InputError  A footer cannot be read.
  ParquetFiles(TableReference reference, FileWatch watch, const StopToken& stop);
  ParquetFiles(const ParquetFiles&) = delete;
  ParquetFiles& operator=(const ParquetFiles&) = delete;

  TableReference table;
  FileWatch stamps;
  std::vector<File> files;
  std::vector<Group> groups;  ///< Of all files, in the order of the table's rows.
};

/// For each of `ParquetFiles::groups`, whether it is wanted.
using RowGroupChoice = std::vector<bool>;

uint64_t rowsIn(const ParquetFiles& files, const RowGroupChoice& choice);

/// Reads some fields of the rows of one file from `begin` to `end`.
using ForeignParquetReader = std::function<Owned<ArrowArrayStream>(
    const ParquetFiles& files, const ParquetFiles::File& file, uint64_t begin, uint64_t end,
    std::span<const size_t> fields, const StopToken& stop)>;

/// The rows of the chosen groups. Kiln decodes the common encodings itself, and leaves all else to
/// `foreign`.
std::shared_ptr<ColumnSource> openParquet(std::shared_ptr<const ParquetFiles> files,
                                          const RowGroupChoice& choice, unsigned threads,
                                          ForeignParquetReader foreign);

}  // namespace kiln
