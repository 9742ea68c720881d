#pragma once

#include <string_view>
#include <vector>

namespace kiln {

/// The texts last as long as the process.
struct FunctionDescription {
  std::string_view name;       ///< As in DuckDB's bound plans, where LIKE is "~~".
  std::string_view kind;       ///< "scalar", "aggregate" or "window".
  std::string_view signature;  ///< Such as "DATE, INTEGER -> DATE"; see docs/functions.md.
};

/// Each overload that Kiln generates code for.
std::vector<FunctionDescription> listFunctions();

}  // namespace kiln
