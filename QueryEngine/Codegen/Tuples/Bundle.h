#pragma once

#include "QueryEngine/Codegen/Tuples/Layout.h"

namespace kiln {

/// The cells of a row side by side in as few wide integers as may be, for rows that will be fetched
/// at random: that then costs one access, and not one for each column.
class Bundle {
 public:
  /// Adds arrays to `layout`, whose order is Columns.
  Bundle(Layout& layout, std::vector<Cell> cells);

  /// What to store for the constructor's cells.
  std::vector<Cell> encode() const;
  void prefetch(PipelineBuilder& kernel, const Value& index) const;
  /// Loads a row, and gives the arrays of those cells with its values.
  std::vector<Cell> load(PipelineBuilder& kernel, const Value& index) const;

 private:
  struct Word {
    ArrayPtr array;
    std::vector<Cell> cells;  ///< From the lowest bits up.
  };
  std::vector<Word> words_;
};

}  // namespace kiln
