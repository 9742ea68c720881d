#pragma once

#include <map>
#include <mutex>
#include <set>

#include "QueryEngine/DuckDb/Sources.h"
#include "QueryEngine/Storage/EncodedColumn.h"
#include "QueryEngine/Storage/SegmentSource.h"

namespace kiln {

/// What an UPDATE or a DELETE has done to a table.
struct TableEdit {
  /// How many rows it changed in each block; nothing if they may lie anywhere.
  std::optional<std::map<uint64_t, uint64_t>> rowsByBlock;
  bool deletes = false;
  std::set<std::string> columns;  ///< In lower case: all that an UPDATE may have set.
};

/// One version of a table of DuckDB's, in blocks of row ids. The next version takes over what this
/// one has loaded of the blocks that are unchanged.
class StoredRows final : public SegmentSource {
 public:
  /// Those of one of DuckDB's row groups.
  static constexpr uint64_t kBlockIds = 122'880;

  /// A source of this kind, unless a column hides the row ids.
  /// @param table  Its name is SQL.
  /// @param scansInOrder  DuckDB's `preserve_insertion_order`.
  static std::shared_ptr<ColumnSource> open(QueriedRows table, bool scansInOrder,
                                            const StopToken& stop);

  /// The table after these edits, any appends, and any checkpoint. Null if this is still it.
  std::shared_ptr<StoredRows> next(QueriedRows table, std::span<const TableEdit> edits,
                                   const StopToken& stop) const;

  /// Rows were deleted, so a checkpoint may renumber the others.
  bool hasGaps() const;
  /// Whether it is worth a query to find where an edit lies.
  bool holdsManyRows() const;

  const std::vector<Field>& schema() const override { return table_.schema; }
  size_t parts() const override { return all_->parts(); }
  std::optional<uint64_t> rows() const override { return all_->rows(); }
  bool concurrent() const override { return all_->concurrent(); }
  Waves waves() const override { return concurrent() ? Waves::WhileLocked : Waves::Never; }
  std::shared_ptr<ColumnSource> wave(uint64_t& block, std::span<const size_t> fields,
                                     uint64_t bytes) override;
  Owned<ArrowArrayStream> read(size_t part, std::span<const size_t> fields,
                               const StopToken& stop) override {
    return all_->read(part, fields, stop);
  }
  std::vector<ColumnPtr> load(const std::string& table, std::span<const size_t> fields,
                              const LoadContext& workers,
                              FunctionRef<void(uint64_t)> onRows) override;

  /// The ids [begin, end) of one block, which hold `rows` rows and end with one.
  struct Ids {
    uint64_t begin = 0;
    uint64_t end = 0;
    uint64_t rows = 0;

    uint64_t block() const { return begin / kBlockIds; }
    bool isDense() const { return rows == end - begin; }
    auto operator<=>(const Ids&) const = default;
  };
  StoredRows(QueriedRows table, bool scansInOrder, std::vector<Ids> blocks);

 private:
  /// What is loaded of a field.
  struct Known {
    /// By block: all of its rows, or the first ones of a dense block, or none.
    std::vector<std::vector<Segment>> segments;
    /// If they are just its segments; the table may have more rows since.
    std::shared_ptr<const EncodedColumn> column;
  };

  std::shared_ptr<ColumnSource> sourceOf(std::span<const Ids> ranges) const;
  std::vector<Ids> lacking(const Known& known) const;

  const QueriedRows table_;
  const bool scansInOrder_;
  const std::vector<Ids> blocks_;  ///< Those that have rows.
  const std::shared_ptr<ColumnSource> all_;
  mutable std::mutex mutex_;
  std::map<size_t, Known> known_;
};

}  // namespace kiln
