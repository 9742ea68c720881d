#pragma once

#include <stdint.h>

namespace kiln::runtime {

/// Where `kiln_like` goes on. All zeros at the start.
struct LikeState {
  int32_t text;
  int32_t pattern;
  /// Where the text and the pattern resume when the last % takes another character; 0 for the
  /// pattern before the first %.
  int32_t retryText;
  int32_t retryPattern;
};

inline constexpr int32_t kLikeDiffers = 0;
inline constexpr int32_t kLikeMatches = 1;
/// It returns after kLikeSteps, so that its caller can poll.
inline constexpr int32_t kLikeUnfinished = 2;
inline constexpr int32_t kLikeSteps = 1 << 9;

}  // namespace kiln::runtime
