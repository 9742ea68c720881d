#pragma once

#include "QueryEngine/Codegen/Tuples/StoredColumn.h"

namespace kiln {

/// Arrays with the same number of elements, in one allocation.
class Layout {
 public:
  enum class Order : uint8_t {
    Columns,  ///< One array after another: for scanning.
    Records,  ///< Interleaved, so that one row's elements share a cache line: for random access.
    PaddedRecords,  ///< The same, of a size that `storeRecord` writes in the fewest accesses.
  };

  Layout(ProgramBuilder& builder, Order order) : builder_(&builder), order_(order) {}

  /// Each is usable after `seal`.
  ArrayPtr addArray(IrType type);
  /// In the narrowest form that `facts` allow.
  StoredPtr add(const Facts& facts);
  /// Fixes where each array lies.
  /// @param randomRows  About how many records it will have, if they are visited at random.
  void seal(double randomRows = 0);

  const std::vector<std::shared_ptr<Array>>& arrays() const { return arrays_; }
  bool empty() const { return arrays_.empty(); }
  size_t rowBytes() const { return rowBytes_; }

  /// Replaces the arrays of this run. Only these three may be called once generation is over.
  void allocate(Frame& frame, uint64_t rows) const;
  void allocateZeroed(Frame& frame, uint64_t rows) const;
  void clear(Frame& frame, uint64_t rows) const;

 private:
  ProgramBuilder* builder_;
  Order order_;
  std::vector<std::shared_ptr<Array>> arrays_;
  size_t rowBytes_ = 0;
};

}  // namespace kiln
