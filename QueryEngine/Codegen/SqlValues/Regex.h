#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "QueryEngine/Codegen/SqlValues/RegexSyntax.h"
#include "QueryEngine/Codegen/SqlValues/ScalarFunction.h"
#include "QueryEngine/Codegen/SqlValues/ValueContext.h"

namespace kiln {

/// A deterministic automaton over the bytes of UTF-8 text.
struct Automaton {
  /// No byte leads out of these two.
  static constexpr uint16_t kRejected = 0;
  static constexpr uint16_t kAccepted = 1;

  uint16_t start = kRejected;
  std::vector<uint16_t> transitions;  ///< 256 for each state.
  std::vector<uint8_t> accepts;       ///< For each state: whether a text may end in it.
};

/// From a call's letters, such as 'i'.
RegexOptions regexOptions(const FunctionCall& call, std::string_view letters);

/// Nothing if `parseRegex` refuses the pattern, or it needs too many states.
std::optional<Automaton> compileRegex(std::string_view pattern, const RegexOptions& options);

/// Emits a run over a plain string that is not NULL. The tables are arguments, so every automaton
/// has the same code.
Bool isAccepted(ValueContext& context, const Automaton& automaton, const SqlValue& text);

}  // namespace kiln
