#include <__clang_cuda_builtin_vars.h>  // blockIdx and its kin, without the CUDA toolkit's headers.

#include "kiln/device/Stop.cuh"

/// Replaces each number by the steps that its Collatz sequence takes to reach 1.
__attribute__((global)) void countSteps(unsigned long long* numbers, unsigned count) {
  for (unsigned i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) {
    unsigned steps = 0;
    for (unsigned long long n = numbers[i]; n != 1; n = n % 2 == 0 ? n / 2 : 3 * n + 1) {
      if (++steps % 256 == 0 && kiln::device::shouldStop()) return;
    }
    numbers[i] = steps;
  }
}
