#pragma once

#include <cstddef>
#include <string>
#include <vector>

// A host's own functions, as LLVM IR that Kiln inlines into its kernels. docs/user-code.md says how
// each is called. Types are written as SQL writes them.

namespace kiln {

/// A deterministic scalar function; see `Runtime::registerFunction`.
struct BitcodeFunction {
  std::string name;  ///< Of its definition in `code`.
  std::string code;  ///< LLVM bitcode, or IR as text.
  std::vector<std::string> parameterTypes;
  std::string resultType;
  /// It is called for NULLs too, and each argument is followed by a `bool` that says if it is one.
  bool seesNulls = false;
};

/// An aggregate whose result does not depend on the order of its rows. It skips those with a NULL
/// argument, and is NULL if none is left. See `Runtime::registerAggregate`.
struct BitcodeAggregate {
  static constexpr size_t kMostStateBytes = 256;

  std::string name;  ///< `code` defines NAME_init, NAME_update, NAME_merge and NAME_finish.
  std::string code;  ///< LLVM bitcode, or IR as text.
  std::vector<std::string> parameterTypes;
  std::string resultType;
  size_t stateBytes = 0;  ///< A state is plain bytes, aligned to 16, which Kiln copies freely.
};

}  // namespace kiln
