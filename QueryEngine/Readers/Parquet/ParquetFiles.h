#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "QueryEngine/Readers/FileWatch.h"
#include "QueryEngine/Readers/Parquet/Nest.h"
#include "QueryEngine/Readers/TableReference.h"
#include "QueryEngine/Storage/KeptSegments.h"
#include "kiln/ArrowAbi.h"

namespace kiln {

/// One version of one file, and what has been decoded of it, for all the tables that have it.
struct ParquetFile {
  /// @throws InputError  Its footer cannot be read.
  explicit ParquetFile(const Location& file);

  FileWatch stamp;
  parquet::Footer footer;
  /// By leaf and row group. A leaf's are made when first asked for.
  std::map<const parquet::Leaf*, std::vector<KeptSegments>> kept;
  std::mutex mutex;  ///< Of that map.
};

/// Thread-safe.
using ParquetFileOpener = std::function<std::shared_ptr<ParquetFile>(const Location& file)>;

/// A table's Parquet files, as their footers describe them. Thread-safe.
struct ParquetFiles {
  struct File : Location {
    std::shared_ptr<ParquetFile> stored;
    /// For each field, what holds its values just as the table has them. Null where it takes DuckDB
    /// to convert them, or they come from elsewhere.
    std::vector<const parquet::Element*> elements;
    /// By field, for those that are nested. That of a spare one is filled in when it is taken.
    mutable std::map<size_t, parquet::Nest> nests;
    /// By field and row group, for those without a leaf, whose values depend on the table.
    mutable std::map<size_t, std::vector<KeptSegments>> converted;

    const parquet::Footer& footer() const { return stored->footer; }
    /// Null for a nested field too.
    const parquet::Leaf* leaf(size_t field) const {
      return elements[field] != nullptr && elements[field]->parts.empty() ? elements[field]
                                                                          : nullptr;
    }
    /// Those that Kiln decodes for a field, if any.
    std::vector<const parquet::Leaf*> leaves(size_t field) const;
  };
  /// Where a field lies in the table.
  struct Origin {
    size_t column;
    std::vector<std::string> members;  ///< One inside another.
  };
  struct Group {
    const File* file;
    const parquet::RowGroup* rows;
  };

  /// @param watch  The files of `reference`. A read fails once they have changed.
  /// @param open  Finds files that other tables share. Without it, no segments are kept, and the
  ///   fields are only the columns.
  /// @throws InputError  A footer cannot be read.
  ParquetFiles(TableReference reference, FileWatch watch, const StopToken& stop,
               const ParquetFileOpener& open = {});
  ParquetFiles(const ParquetFiles&) = delete;
  ParquetFiles& operator=(const ParquetFiles&) = delete;

  /// Whether DuckDB may convert any value by them, as between zoned and plain timestamps.
  bool dependsOnSettings() const;
  /// Null if none are kept.
  KeptSegments* segmentsOf(const Group& group, size_t field) const;

  /// The field of a member of a field that is a struct.
  size_t memberField(size_t field, size_t member) const { return firstMembers_.at(field) + member; }
  /// A field of the same type and origin, in which other leaves may be NULL.
  size_t fieldWith(size_t field, const parquet::LeafChoice& leaves) const;

  TableReference table;
  /// The fields: the table's columns, then the members of structs, and then a few spares for each
  /// of those that has several leaves, for `fieldWith` to give out.
  std::vector<Field> schema;
  std::vector<Origin> origins;
  FileWatch stamps;
  std::vector<File> files;
  std::vector<Group> groups;  ///< Of all files, in the order of the table's rows.
  bool keepsSegments;

 private:
  void addFields();
  void matchElements(File& file) const;

  std::map<size_t, size_t> firstMembers_;
  std::map<size_t, size_t> firstSpares_;
  mutable std::map<size_t, std::vector<parquet::LeafChoice>> takenSpares_;
  mutable std::mutex sparesMutex_;
};

/// For each of `ParquetFiles::groups`, whether it is wanted.
using RowGroupChoice = std::vector<bool>;

/// Reads some fields of the rows of one file from `begin` to `end`.
using ForeignParquetReader = std::function<Owned<ArrowArrayStream>(
    const ParquetFiles& files, const ParquetFiles::File& file, uint64_t begin, uint64_t end,
    std::span<const size_t> fields, const StopToken& stop)>;

}  // namespace kiln
