#pragma once

#include "QueryEngine/Codegen/Tuples/Layout.h"
#include "QueryEngine/Codegen/Tuples/Row.h"

namespace kiln {

/// Which columns of a row a sink keeps.
struct KeptColumns {
  /// Their values are stored, as they will be read often or scanned.
  std::vector<ColumnId> copied;
  /// One row number stands in for all that come from the same table row, where that is smaller.
  std::vector<ColumnId> deferred;
};

/// Keeps some columns of a row in the arrays of a `Layout`, for a later pipeline.
class RowLayout {
 public:
  RowLayout() = default;
  /// Adds arrays to `layout`.
  /// @param implied  A row number that the reader will supply, so that what is loaded with it
  ///        needs no room. May be null.
  RowLayout(Layout& layout, const Row& row, const KeptColumns& kept, const Lazy& implied = nullptr);

  /// What to store for the constructor's row.
  std::vector<Cell> encode(PipelineBuilder& kernel) const;

  Row rowAt(const Lazy& index, const Lazy& implied = nullptr) const;
  /// The column, if its values are stored.
  StoredPtr copyOf(ColumnId column) const;

 private:
  struct StoredField {
    Lazy source;
    StoredPtr stored;
  };
  struct KeptColumn {
    ColumnId id;
    std::optional<size_t> field;  ///< Holds the value or the row number. None if that is implied.
    StoredPtr table;              ///< Where a deferred column is.
    Lazy null;                    ///< In place of both, if it is never anything else.
  };

  size_t fieldFor(Layout& layout, const Lazy& source);

  std::vector<StoredField> fields_;
  std::vector<KeptColumn> columns_;
};

}  // namespace kiln
