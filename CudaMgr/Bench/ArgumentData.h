#pragma once

#include <optional>
#include <string>
#include <vector>

#include "kiln/bench/Report.h"

namespace kiln::bench {

/// Such as "f32" or "u8".
struct ElementType {
  char kind;  ///< 'i', 'u' or 'f'.
  size_t bytes;

  static std::optional<ElementType> parse(std::string_view name);
  std::string name() const;
  bool operator==(const ElementType&) const = default;
};

/// The values of a kernel's argument, or those that are expected of it.
struct ArgumentData {
  ElementType type;
  std::vector<char> bytes;

  size_t count() const { return bytes.size() / type.bytes; }

  /// @param fill  "random", "random:BOUND", "iota", or a number or an expression.
  static ArgumentData filled(ElementType type, size_t count, const std::string& fill,
                             const SweepPoint& point, uint64_t seed);
  /// A .npy file of little-endian numbers in C order.
  static ArgumentData load(const std::string& path);

  /// How `actual`, of the same size, differs from this; nothing if it does not.
  std::optional<std::string> differenceOf(const std::vector<char>& actual, double tolerance) const;
};

}  // namespace kiln::bench
