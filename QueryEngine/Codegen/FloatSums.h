#pragma once

#include <cstdint>

namespace kiln {

/// The quickest states that exact sums of floats may take. See ScaledSum.h and RoundedSum.h.
enum class FloatSums : uint8_t { Scaled, Bounded, Wide };

}  // namespace kiln
