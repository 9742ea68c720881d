#include <__clang_cuda_builtin_vars.h>

#include "CudaMgr/Bench/ElementFormat.h"
#include "kiln/device/Stop.cuh"

// The harness's own kernels. Probes.cpp has most of them for the CPU too.

using Word = unsigned long long;
using Wide = unsigned __attribute__((ext_vector_type(4)));

#define KERNEL extern "C" __attribute__((global)) void
#define HELPER static __attribute__((device))

HELPER Word threadNumber() { return Word{blockIdx.x} * blockDim.x + threadIdx.x; }
HELPER Word threadCount() { return Word{gridDim.x} * blockDim.x; }

HELPER Word nanoseconds() {
  Word now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}

HELPER unsigned randomBelow(Word i, Word bound) {
  unsigned x = static_cast<unsigned>(i) * 0x9E3779B1;
  x = (x ^ x >> 15) * 0x85EBCA6B;
  return __nvvm_mulhi_ui(x ^ x >> 13, static_cast<unsigned>(bound));
}

KERNEL gate(const volatile Word* opened, Word ticket, Word patienceNs) {
  for (const Word start = nanoseconds(); *opened < ticket && nanoseconds() - start < patienceNs;) {
  }
}

KERNEL readAll(const Wide* data, Word bytes, unsigned* sink) {
  const Word count = bytes / sizeof(Wide);
  const Word step = threadCount();
  Wide sum = 0;
  Word i = threadNumber();
  for (; i + 3 * step < count; i += 4 * step) {
    sum += data[i] + data[i + step] + data[i + 2 * step] + data[i + 3 * step];
  }
  for (; i < count; i += step) sum += data[i];
  if (sum.x + sum.y + sum.z + sum.w == 1) *sink = 1;
}

KERNEL gather(const unsigned* table, Word entries, Word count, unsigned* sink) {
  unsigned sum = 0;
  for (Word i = 4 * threadNumber(); i < count; i += 4 * threadCount()) {
    for (int k = 0; k < 4; ++k) sum += table[randomBelow(i + k, entries)];
  }
  if (sum == 1) *sink = 1;
}

KERNEL atomics(unsigned* table, Word entries, Word count, unsigned*) {
  for (Word i = threadNumber(); i < count; i += threadCount()) {
    __nvvm_atom_add_gen_i(reinterpret_cast<int*>(table + randomBelow(i, entries)), 1);
  }
}

KERNEL nothing(Word) {}

/// Each thread makes 256 fp32 multiply-adds in each round.
KERNEL multiplyAdd(unsigned rounds, float factor, float* sink) {
  float values[8];
  for (int k = 0; k < 8; ++k) values[k] = static_cast<float>(threadIdx.x + k);
  for (unsigned round = 0; round < rounds; ++round) {
#pragma unroll
    for (int k = 0; k < 256; ++k) values[k % 8] = __builtin_fmaf(values[k % 8], factor, 0.25F);
  }
  float sum = 0;
  for (const float value : values) sum += value;
  if (sum < 0) *sink = sum;
}

/// Counts the elements that differ in `found[0]`, and keeps the complement of the first index in
/// `found[1]`.
KERNEL compare(const void* actual, const void* expected, Word count,
               kiln::bench::ElementFormat format, double tolerance, Word* found) {
  Word wrong = 0;
  Word first = 0;
  for (Word i = threadNumber(); i < count; i += threadCount()) {
    const bool agree = format.agree(format.load(actual, i), format.load(expected, i), tolerance);
    if (!agree && wrong++ == 0) first = i;
  }
  if (wrong == 0) return;
  __atomic_fetch_add(&found[0], wrong, __ATOMIC_RELAXED);
  __atomic_fetch_max(&found[1], ~first, __ATOMIC_RELAXED);
}

/// Gives up after some seconds if nothing stops it.
KERNEL spin(kiln::device::Control* control, volatile unsigned* started) {
  if (blockIdx.x + 1 == gridDim.x) *started = 1;
  for (const Word start = nanoseconds(); nanoseconds() - start < 5'000'000'000;) {
    if (kiln::device::shouldStop(control)) return;
  }
}
