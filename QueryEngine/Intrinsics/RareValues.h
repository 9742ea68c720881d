#pragma once

#include <stdint.h>

namespace kiln::runtime {

/// Arguments that a call has no exact code for. Their bytes follow, up to a multiple of four.
struct Question {
  static constexpr uint32_t kMostBytes = 4096;  ///< A longer one has none.

  uint32_t call;
  uint32_t length;

  uint32_t size() const {
    return sizeof(Question) + (length > kMostBytes ? 0 : (length + 3) & ~3U);
  }
};

}  // namespace kiln::runtime
