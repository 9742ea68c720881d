#pragma once

#include <cstddef>

// The limits that docs/guarantees.md states.

namespace kiln {

// Past these a statement is refused.
inline constexpr size_t kMaxStatementBytes = size_t{64} << 20;
inline constexpr size_t kMaxBracketDepth = 1000;

// Past these a query is not native. They bound the recursion of every later stage.
inline constexpr size_t kMaxExpressionDepth = 1000;
inline constexpr size_t kMaxOperatorDepth = 1000;
inline constexpr size_t kMaxJoins = 256;
/// Each set has kernels of its own.
inline constexpr size_t kMaxGroupingSets = 128;

inline constexpr size_t kMaxTypeDepth = 64;

}  // namespace kiln
