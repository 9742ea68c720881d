#pragma once

#include "QueryEngine/Codegen/Structures/RowSet.h"
#include "QueryEngine/Codegen/Tuples/RowLayout.h"

namespace kiln {

/// A sink that collects a pipeline's rows in columns. They keep the source's order only if the
/// flow is complete. A buffer that turns out too small reports its size and is filled again.
class RowBuffer {
 public:
  /// How many rows the reader needs.
  struct Quota {
    uint64_t rows;
    bool theFirst;  ///< Those of the lowest source positions, rather than any.
  };

  RowBuffer(PipelineBuilder& kernel, const Row& row, const KeptColumns& kept);

  /// For arrays of the caller's own, until `append`.
  Layout& layout() { return *layout_; }
  const RowLayout& columns() const { return columns_; }

  /// Emits the append of the constructor's row, with the cells that `extra` gives for the caller's
  /// arrays. Call it once.
  void append(PipelineBuilder& kernel, double estimatedRows, FunctionRef<std::vector<Cell>()> extra,
              std::optional<Quota> quota = std::nullopt);

  Slot rows() const { return rows_; }
  uint64_t maxRows() const { return flow_.maxRows; }
  RowSet rowSet(std::string name) const;

 private:
  void storeInPlace(PipelineBuilder& kernel, const std::vector<Cell>& cells, uint64_t wanted);
  void storeAtEnd(PipelineBuilder& kernel, const std::vector<Cell>& cells, double estimatedRows,
                  std::optional<Quota> quota);

  Flow flow_;
  Slot rows_;
  std::shared_ptr<Layout> layout_;
  RowLayout columns_;
};

}  // namespace kiln
