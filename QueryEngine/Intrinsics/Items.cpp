// The items of nested values lie at any address.

#include "QueryEngine/Intrinsics/Bytes.h"

using namespace kiln::runtime;

extern "C" {

uint64_t kiln_load_word(const Byte* address) { return loadWord(address); }

/// Stores the first `count` bytes of `word`, which are 1, 2, 4 or 8.
void kiln_store_word(Byte* address, uint64_t word, int32_t count) {
#ifdef __NVPTX__
  // ptxas 13.0 converts a float's register to an integer where a store takes only its low byte.
  uint32_t low = 0;
  uint32_t high = 0;
  asm("mov.b64 {%0, %1}, %2;" : "=r"(low), "=r"(high) : "l"(word));
  word = uint64_t{high} << 32 | low;
#endif
  if (count == 8) __builtin_memcpy(address, &word, 8);
  if (count == 4) __builtin_memcpy(address, &word, 4);
  if (count == 2) __builtin_memcpy(address, &word, 2);
  if (count == 1) __builtin_memcpy(address, &word, 1);
}

/// Copies bytes in a form that keeps their order, but has no zero, and returns its end.
Byte* kiln_write_without_zeros(Byte* to, const Byte* from, int32_t size) {
  for (int32_t i = 0; i < size; ++i) {
    if (from[i] <= 1) *to++ = 1;
    *to++ = from[i] <= 1 ? from[i] + 1 : from[i];
  }
  return to;
}

}  // extern "C"
