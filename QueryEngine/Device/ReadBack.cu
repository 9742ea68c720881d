#include <__clang_cuda_builtin_vars.h>

using Word = unsigned long long;

/// Copies to host memory, and then stores `ticket` there. For one block.
extern "C" __attribute__((global)) void readBack(char* to, const char* from, unsigned bytes,
                                                 volatile Word* done, Word ticket) {
  const unsigned words =
      reinterpret_cast<Word>(from) % sizeof(Word) == 0 ? bytes / sizeof(Word) : 0;
  for (unsigned i = threadIdx.x; i < words; i += blockDim.x) {
    reinterpret_cast<Word*>(to)[i] = reinterpret_cast<const Word*>(from)[i];
  }
  for (unsigned i = words * sizeof(Word) + threadIdx.x; i < bytes; i += blockDim.x) to[i] = from[i];
  __syncthreads();
  if (threadIdx.x != 0) return;
  asm volatile("membar.sys;" ::: "memory");
  *done = ticket;
}
