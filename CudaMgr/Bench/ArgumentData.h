#pragma once

#include <optional>
#include <string>
#include <vector>

#include "CudaMgr/Bench/ElementTypes.h"
#include "kiln/bench/Report.h"

namespace kiln::bench {

/// The values of a kernel's argument, or those that are expected of it.
struct ArgumentData {
  ElementType type;
  std::vector<char> bytes;

  size_t count() const { return bytes.size() / formatOf(type).bytes; }

  /// @param fill  "random", "random:BOUND", "iota", or a number or an expression.
  static ArgumentData filled(ElementType type, size_t count, const std::string& fill,
                             const SweepPoint& point, uint64_t seed);
  /// A .npy file of little-endian numbers in C order.
  /// @param raw  What its elements are if they have that size, and no type or an unsigned one: that
  ///             is how NumPy saves bf16 and fp8.
  static ArgumentData load(const std::string& path, std::optional<ElementType> raw = {});
};

}  // namespace kiln::bench
