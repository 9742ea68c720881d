#pragma once

#include <cstdint>
#include <vector>

#include "Shared/FunctionRef.h"
#include "kiln/kernels/Pack.h"

namespace kiln::device {

/// What a `MemoryLayout` is made of. Only a node of kind `Bytes` is ever empty.
struct LayoutNode {
  enum class Kind : uint8_t {
    Bytes,
    Strided,    ///< `count` times the one child, `stride` apart.
    Indexed,    ///< The one child at each of `offsets`.
    Fields,     ///< A few children, each at its offset.
    Irregular,  ///< The same, but so many that kernels look their pieces up in a table.
  };
  Kind kind = Kind::Bytes;
  size_t count = 0;
  size_t stride = 0;
  std::vector<size_t> offsets;
  std::vector<MemoryLayout> children;

  size_t packedBytes = 0;
  size_t extentBytes = 0;
  size_t lowBits = 0;  ///< All offsets, strides and lengths, ORed together.
  uint64_t pieces = 1;
  unsigned depth = 0;
  uint64_t codeNodes = 1;        ///< The nodes that a kernel has code for.
  uint64_t irregularPieces = 0;  ///< The most that one table holds.

  const LayoutNode& child(size_t i = 0) const { return children[i].node(); }

  /// Visits its contiguous pieces in packed order.
  void forEachPiece(FunctionRef<void(size_t offset, size_t bytes)> visit, size_t base = 0) const;
};

}  // namespace kiln::device
