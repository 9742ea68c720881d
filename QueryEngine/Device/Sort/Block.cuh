#pragma once

#include "QueryEngine/Device/Sort/Kernels.h"

// The little of CUDA that the sorting kernels use, from clang's built-ins: this needs none of the
// toolkit's headers, and compiles in a second.

#define KILN_DEVICE __attribute__((device, always_inline)) inline
#define KILN_SHARED __attribute__((shared))
#define KILN_KERNEL(name, threads, minBlocks)                                      \
  extern "C" __attribute__((global, launch_bounds(threads, minBlocks))) void name( \
      const __attribute__((grid_constant)) Step step)

namespace kiln::sorting {

inline constexpr uint32_t kWarpSize = 32;
inline constexpr uint32_t kAllLanes = ~0U;

KILN_DEVICE uint32_t threadIndex() { return __nvvm_read_ptx_sreg_tid_x(); }
KILN_DEVICE uint32_t blockIndex() { return __nvvm_read_ptx_sreg_ctaid_x(); }
KILN_DEVICE uint32_t blockCount() { return __nvvm_read_ptx_sreg_nctaid_x(); }

KILN_DEVICE void syncBlock() { __syncthreads(); }
KILN_DEVICE void syncWarp() { __nvvm_bar_warp_sync(kAllLanes); }

/// Also a barrier.
KILN_DEVICE uint32_t countInBlock(bool condition) { return __nvvm_bar0_popc(condition); }
KILN_DEVICE uint32_t lanesWhere(bool condition) {
  return __nvvm_vote_ballot_sync(kAllLanes, condition);
}
KILN_DEVICE uint32_t valueOfLane(uint32_t value, uint32_t lane) {
  return __nvvm_shfl_sync_idx_i32(kAllLanes, value, lane, kWarpSize - 1);
}

template <typename T>
KILN_DEVICE T smaller(T a, T b) {
  return a < b ? a : b;
}

/// After an earlier kernel failed or was stopped, its output may be unwritten. Also a barrier.
KILN_DEVICE bool hasFailed(const Step& step) {
  return countInBlock(*static_cast<const volatile uint32_t*>(step.keys.stop.source) != 0) != 0;
}

/// Asks the control block only once in a while, which costs a loop next to nothing.
class Poller {
 public:
  KILN_DEVICE explicit Poller(const Step& step) : stop_(step.keys.stop) {}

  KILN_DEVICE bool threadShouldStop() {
    constexpr uint32_t kCyclesPerCheck = 1 << 18;
    if (cycles() - lastCheck_ < kCyclesPerCheck) return false;
    lastCheck_ = cycles();
    return stop_.isRequested();
  }
  /// Also a barrier.
  KILN_DEVICE bool blockShouldStop() {
    return countInBlock(threadIndex() == 0 && threadShouldStop()) != 0;
  }

 private:
  KILN_DEVICE static uint32_t cycles() { return __nvvm_read_ptx_sreg_clock(); }

  Stop stop_;
  uint32_t lastCheck_ = cycles();
};

/// Items in shared memory.
template <uint32_t Capacity>
struct Tile {
  uint64_t words[Capacity];
  uint32_t rows[Capacity];

  KILN_DEVICE Item get(uint32_t index) const { return {words[index], rows[index]}; }
  KILN_DEVICE void set(uint32_t index, const Item& item) {
    words[index] = item.word;
    rows[index] = item.row;
  }
};

}  // namespace kiln::sorting
