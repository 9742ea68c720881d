#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "QueryEngine/Storage/Column.h"
#include "QueryEngine/Storage/ColumnSource.h"

namespace kiln {

class MemoryBudget;

struct LoadProgress {
  std::string table;
  uint64_t rowsDone = 0;
  uint64_t rowsTotal = 0;  ///< 0 when unknown.
  bool finished = false;
};

/// Called by one loading thread at a time; at last with `finished`, also after a failure.
using LoadObserver = std::function<void(const LoadProgress&)>;

/// An immutable table whose columns are loaded when first used. Thread-safe.
class Table {
 public:
  /// @param isBrief  See `LoadContext`.
  Table(std::string name, std::shared_ptr<ColumnSource> source, bool isBrief = false);
  /// A table of ready columns, one for each field; null for a field that is never to be loaded.
  Table(std::string name, std::vector<Field> schema, uint64_t rows, std::vector<ColumnPtr> columns);
  ~Table();

  const std::string& name() const;
  const std::vector<Field>& schema() const;

  /// Loads those of `fields` that are not loaded yet, in one pass over the source, and makes the
  /// row count known. After a failure nothing of that pass is kept, and it can be tried again.
  /// @param budget  If given, what exceeds it is kept in temporary files.
  /// @param device  If given, columns may be built on it, with no copy on the host.
  /// @throws UnsupportedError  A field has a type that Kiln lacks.
  void load(std::span<const size_t> fields, ThreadPool& pool, const StopToken& stop,
            const LoadObserver& observer = {}, MemoryBudget* budget = nullptr,
            ComputeDevice* device = nullptr);

  /// Whether a `load` of the field would have nothing to do.
  bool isLoaded(size_t field) const;
  /// Where a load reads, if that is one source.
  ColumnSource* source() const;
  /// Nothing if only a load can tell.
  std::optional<uint64_t> knownRows() const;

  /// A table of the first `rows` rows, or all if there are fewer, whose loads read no others. It is
  /// kept for later calls. Null if the source cannot be read in that way.
  std::shared_ptr<Table> head(uint64_t rows);

  /// Tells those who cache queries that its owner wants the memory back. It stays usable.
  void retire();
  bool isRetired() const;

  /// Says that reading it took most of a query's time, so that the next should keep its columns.
  void noteWorthKeeping();
  bool isWorthKeeping() const;

  /// After any `load`.
  uint64_t rows() const;
  /// After a `load` of this field.
  ColumnPtr column(size_t field) const;

  /// Forgets the copies of its columns on `device`. Whoever holds one keeps it alive.
  void evict(ComputeDevice& device);

  /// A new version with the rows of `source` after these; this one stays as it is. Its `load` reads
  /// only `source` for the columns that are loaded here already.
  /// @throws InputError  The types of the columns differ.
  std::shared_ptr<Table> appended(std::shared_ptr<ColumnSource> source) const;

  /// The rows [begin, end) of the columns that are loaded, with the same encodings and
  /// dictionaries. Nothing is copied but offsets and validity when `begin` is a multiple of 256.
  /// Ranges in its statistics are only bounds.
  std::shared_ptr<Table> slice(uint64_t begin, uint64_t end) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

using TablePtr = std::shared_ptr<Table>;

}  // namespace kiln
