#pragma once

#include <stdint.h>

namespace kiln::runtime {

/// A search of no more bytes than these is a brief one.
inline constexpr int32_t kBriefNeedle = 8;
inline constexpr int32_t kBriefText = 113;

}  // namespace kiln::runtime
