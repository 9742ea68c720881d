#include <__clang_cuda_builtin_vars.h>

#include "kiln/device/Stop.cuh"

// The harness's own kernels. Probes.cpp has the same for the CPU.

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

/// Gives up after some seconds if nothing stops it.
KERNEL spin(kiln::device::Control* control, volatile unsigned* started) {
  if (blockIdx.x + 1 == gridDim.x) *started = 1;
  for (const Word start = nanoseconds(); nanoseconds() - start < 5'000'000'000;) {
    if (kiln::device::shouldStop(control)) return;
  }
}
