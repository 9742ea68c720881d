#pragma once

// Include this first: all that follows is compiled for the GPU.

#include <cstdint>

#pragma clang force_cuda_host_device begin
#pragma clang attribute push(__attribute__((always_inline)), apply_to = function)

#include "QueryEngine/Device/Lanes.h"

namespace kiln::lanes {

template <typename Kernel>
__attribute__((device)) void runWarp(const Kernel& kernel, uint64_t tasks) {
  const uint32_t warp = __nvvm_read_ptx_sreg_tid_x() / kLanes;
  const uint64_t task = uint64_t{kWarpsInBlock} * __nvvm_read_ptx_sreg_ctaid_x() + warp;
  if (task >= tasks) return;
  if constexpr (HasShared<Kernel>) {
    static __attribute__((shared)) typename Kernel::Shared shared[kWarpsInBlock];
    kernel(task, shared[warp]);
  } else {
    kernel(task);
  }
}

}  // namespace kiln::lanes

/// Follows the last include.
#define KILN_END_OF_LANE_CODE \
  _Pragma("clang attribute pop") _Pragma("clang force_cuda_host_device end")

/// `Kernel` is its type, and its `kName`.
#define KILN_LANE_KERNEL(space, Kernel)                                            \
  static_assert(__builtin_strcmp(space::Kernel::kName, #Kernel) == 0);             \
  extern "C" __attribute__((global, launch_bounds(64))) void Kernel(               \
      const __attribute__((grid_constant)) space::Kernel kernel, uint64_t tasks) { \
    kiln::lanes::runWarp(kernel, tasks);                                           \
  }
