// What kernels.py times. Each has one thread for each of its n elements.

#ifndef ROWS
#define ROWS 1
#define COLUMNS 1
#define UNROLL 4
#endif

__device__ inline int threadNumber() { return blockIdx.x * blockDim.x + threadIdx.x; }

extern "C" __global__ void add(float* out, const float* a, const float* b, int n) {
  const int i = threadNumber();
  if (i < n) out[i] = a[i] + b[i];
}

/// `n` is a power of two.
extern "C" __global__ void gather(float* out, const float* a, const float* b, int n) {
  const int i = threadNumber();
  if (i < n) out[i] = a[(i * 2654435761U) & (n - 1)] + b[i];
}

/// Of square matrices. A thread has a tile of ROWS by COLUMNS, so fewer are needed.
extern "C" __global__ void multiply(float* out, const float* a, const float* b, int n) {
  const int side = __float2int_rn(sqrtf(n));
  const int across = side / COLUMNS;
  const int row = threadNumber() / across * ROWS;
  const int column = threadNumber() % across;
  if (row >= side) return;
  constexpr int kUnroll = UNROLL;
  float sums[ROWS][COLUMNS] = {};
#pragma unroll kUnroll
  for (int k = 0; k < side; ++k) {
    for (int r = 0; r < ROWS; ++r) {
      for (int c = 0; c < COLUMNS; ++c) {
        sums[r][c] += a[(row + r) * side + k] * b[k * side + column + c * across];
      }
    }
  }
  for (int r = 0; r < ROWS; ++r) {
    for (int c = 0; c < COLUMNS; ++c) out[(row + r) * side + column + c * across] = sums[r][c];
  }
}
