#include <__clang_cuda_builtin_vars.h>

#include "kiln/device/Stop.cuh"

#define KERNEL __attribute__((global)) void
#define ON_DEVICE __attribute__((device))
#define SHARED __attribute__((shared))

using Word = unsigned long long;

/// Bounds the endless loops, so that a broken stop fails its test and hangs nothing.
class Patience {
 public:
  ON_DEVICE bool isOver() const { return now() > end_; }

 private:
  static ON_DEVICE Word now() {
    Word time;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
    return time;
  }

  Word end_ = now() + 5'000'000'000;
};

struct Words {
  Word word[500];
};

namespace math {
template <typename T>
KERNEL scale(T* values, T factor) {
  values[threadIdx.x] *= factor;
}
template KERNEL scale<int>(int*, int);
template KERNEL scale<float>(float*, float);
}  // namespace math

extern "C" {

ON_DEVICE int offset = 7;

KERNEL addOffset(int* values, unsigned count) {
  for (unsigned i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) {
    values[i] += offset;
  }
}

KERNEL numberBlocks(unsigned* out) {
  out[(blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x] =
      100 * blockIdx.z + 10 * blockIdx.y + blockIdx.x;
}

KERNEL reverseInShared(int* values, unsigned count) {
  extern SHARED int staged[];
  for (unsigned i = threadIdx.x; i < count; i += blockDim.x) staged[i] = values[i];
  __syncthreads();
  for (unsigned i = threadIdx.x; i < count; i += blockDim.x) values[i] = staged[count - 1 - i];
}

KERNEL spin(unsigned* gaveUp) {
  for (const Patience patience; !kiln::device::shouldStop();) {
    if (patience.isOver()) {
      *gaveUp = 1;
      return;
    }
  }
}

KERNEL spinDeaf() {
  for (const Patience patience; !patience.isOver();) {
  }
}

KERNEL spinOnControl(kiln::device::Control* control, unsigned* gaveUp) {
  for (const Patience patience; !kiln::device::shouldStop(control);) {
    if (patience.isOver()) {
      *gaveUp = 1;
      return;
    }
  }
}

// The rest have the signature of a generated kernel.

/// Adds all words but the first to the word at the first, once for each block.
KERNEL sumWords(const Words arguments) {
  if (threadIdx.x != 0) return;
  Word sum = 0;
#pragma unroll
  for (int i = 1; i < 500; ++i) sum += arguments.word[i];
  __atomic_fetch_add(reinterpret_cast<Word*>(arguments.word[0]), sum, __ATOMIC_RELAXED);
}

KERNEL spinInQuery(kiln::device::Control* control) {
  for (const Patience patience; !kiln::device::shouldStop(control) && !patience.isOver();) {
  }
}

/// Counts in the second word the blocks that saw all others running, each with 40 KB of its own.
KERNEL meet(volatile Word* counts) {
  SHARED volatile Word ballast[5000];
  if (threadIdx.x != 0) return;
  ballast[blockIdx.x] = 1;
  __atomic_fetch_add(&counts[0], 1, __ATOMIC_RELAXED);
  for (const Patience patience; counts[0] < gridDim.x;) {
    if (patience.isOver()) return;
  }
  __atomic_fetch_add(&counts[1], ballast[blockIdx.x], __ATOMIC_RELAXED);
}
}
