#pragma once

#include <array>

#include "QueryEngine/Codegen/SqlValues/RegexSyntax.h"

namespace kiln {

/// The tables that Intrinsics/Captures.h describes. It finds the match that RE2 does: the leftmost,
/// and of those the one that the pattern prefers.
struct CaptureAutomaton {
  static constexpr int8_t kUnset = -1;

  std::vector<uint8_t> classes;  ///< For each byte.
  uint32_t stateEntries = 0;     ///< The number of classes.
  std::vector<uint32_t> transitions;
  std::vector<uint32_t> kept;
  /// The transition into the first state: after each byte, and last at the start of the text.
  std::vector<uint32_t> starts;
  /// For each state that ends the search: 0 if there is a match, and then the registers with the
  /// start and the end of each group. Other states have as many.
  std::vector<int8_t> outcomes;
};

/// @param groups  Those whose places are wanted; 0 is the whole match.
/// @return  Nothing if it needs too many states, or repeats what can be empty.
std::optional<CaptureAutomaton> compileCaptures(const RegexNode& pattern,
                                                const std::vector<int>& groups);

}  // namespace kiln
