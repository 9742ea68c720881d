#pragma once

#include "Shared/Text.h"
#include "kiln/Error.h"

namespace kiln {

/// The error for what Kiln has no code for. The parts name it, as in "the function f(INTEGER)".
template <typename... Parts>
UnsupportedError notSupported(const Parts&... parts) {
  return UnsupportedError(concat("Kiln does not support ", parts...));
}

}  // namespace kiln
