#include <__clang_cuda_builtin_vars.h>

#include "kiln/device/Stop.cuh"

extern "C" {

__attribute__((device)) int bias = 0;

__attribute__((global)) void addVectors(int* sum, const int* a, const int* b, unsigned count) {
  for (unsigned i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) {
    sum[i] = a[i] + b[i] + bias;
  }
}

/// Gives up after some seconds if nothing stops it.
__attribute__((global)) void spin(int* wasStopped) {
  for (const long long start = __nvvm_read_ptx_sreg_clock64(); !kiln::device::shouldStop();) {
    if (__nvvm_read_ptx_sreg_clock64() - start > 5'000'000'000) return;
  }
  *wasStopped = 1;
}
}
