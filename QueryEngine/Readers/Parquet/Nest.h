#pragma once

#include <vector>

#include "QueryEngine/Readers/Parquet/Footer.h"
#include "QueryEngine/Readers/Parquet/NestedRow.h"

namespace kiln::parquet {

/// For each leaf of a type, in order, whether it is read.
using LeafChoice = std::vector<bool>;

size_t countLeaves(const Type& type);

/// How a nested column is read from one file.
struct Nest {
  Nest() = default;
  /// @param wanted  At least one leaf.
  Nest(const Element& column, const LeafChoice& wanted);

  std::vector<kernels::NestNode> nodes;
  std::vector<const Leaf*> leaves;  ///< None if there are too many, and DuckDB must read it.
};

}  // namespace kiln::parquet
