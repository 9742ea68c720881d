#pragma once

template <typename T>
__global__ void scale(T* out, const T* in, T factor, size_t n) {
  const size_t i = blockIdx.x * size_t{blockDim.x} + threadIdx.x;
  if (i < n) out[i] = factor * in[i];
}
