#pragma once

#include <cstdlib>

namespace kiln {

/// Whether tests should use as few rows as still reach their code, as under compute-sanitizer.
inline bool wantsSmallTests() { return std::getenv("KILN_SMALL_TESTS") != nullptr; }

}  // namespace kiln
