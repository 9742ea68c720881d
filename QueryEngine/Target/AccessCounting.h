#pragma once

#include <cstdint>

#include "QueryEngine/Ir/IrModule.h"

namespace kiln {

/// How a launch used one array. It starts as zeros, and launches add to it.
struct ArrayUse {
  /// Visits of a line other than the worker's last in this array. A warp's lanes that visit one
  /// together count once.
  uint64_t lines;
  uint64_t atomicLines;  ///< The same, among its atomic updates alone.
  uint64_t lastLine;
  uint64_t firstLineComplement;
};

struct CountedArrays {
  size_t count;
  unsigned lineBytes;  ///< The least that the device moves: a cache line, or a GPU's sector.
};

/// Makes a finished kernel count its accesses to each array whose address is one of its argument
/// words [firstWord, words). It then takes one more word: the address of an `ArrayUse` for each.
/// A call of the runtime counts as one visit of each array that it gets.
CountedArrays countAccesses(IrModule& ir, size_t firstWord, size_t words);

}  // namespace kiln
