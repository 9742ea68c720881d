#pragma once

#include <string_view>

namespace kiln {

/// Reports a failure that cannot be thrown, such as one in a destructor.
void logWarning(std::string_view message) noexcept;

[[noreturn]] void failCheck(const char* condition, const char* file, int line) noexcept;

}  // namespace kiln

/// Guards Kiln's own invariants only: it ends the host program. Bad input throws a `kiln::Error`.
#define KILN_CHECK(condition) \
  ((condition) ? static_cast<void>(0) : ::kiln::failCheck(#condition, __FILE__, __LINE__))
