// Turns a narrow result into Arrow's layouts, on the GPU.

#include <__clang_cuda_builtin_vars.h>

#define KERNEL extern "C" __attribute__((global)) void
#define ON_DEVICE static __attribute__((device))

using Word = unsigned long long;
using Wide = unsigned __int128;

ON_DEVICE Word firstRow() { return Word{blockIdx.x} * blockDim.x + threadIdx.x; }
ON_DEVICE Word rowStride() { return Word{gridDim.x} * blockDim.x; }

ON_DEVICE Wide loadUnsigned(const void* array, unsigned width, Word row) {
  switch (width) {
    case 1:
      return static_cast<const unsigned char*>(array)[row];
    case 2:
      return static_cast<const unsigned short*>(array)[row];
    case 4:
      return static_cast<const unsigned*>(array)[row];
    case 8:
      return static_cast<const Word*>(array)[row];
    default:
      const Word* halves = static_cast<const Word*>(array) + 2 * row;
      return Wide{halves[1]} << 64 | halves[0];
  }
}

/// to[i] = base + from[i], cut to `toWidth` bytes.
KERNEL widen(void* to, unsigned toWidth, const void* from, unsigned fromWidth, Word baseLow,
             Word baseHigh, Word rows) {
  for (Word row = firstRow(); row < rows; row += rowStride()) {
    const Wide value = (Wide{baseHigh} << 64 | baseLow) + loadUnsigned(from, fromWidth, row);
    switch (toWidth) {
      case 1:
        static_cast<unsigned char*>(to)[row] = value;
        break;
      case 2:
        static_cast<unsigned short*>(to)[row] = value;
        break;
      case 4:
        static_cast<unsigned*>(to)[row] = value;
        break;
      case 8:
        static_cast<Word*>(to)[row] = value;
        break;
      default:
        static_cast<Wide*>(to)[row] = value;
    }
  }
}

/// Sets bit i where the low byte of from[i] is `wanted`, and adds the number of others to `*unset`.
KERNEL packBits(unsigned* to, const void* from, unsigned fromWidth, unsigned wanted, Word rows,
                Word* unset) {
  Word others = 0;
  for (Word word = firstRow(); word * 32 < rows; word += rowStride()) {
    unsigned bits = 0;
    for (unsigned bit = 0; bit < 32 && word * 32 + bit < rows; ++bit) {
      const bool matches = (loadUnsigned(from, fromWidth, word * 32 + bit) & 0xFF) == wanted;
      bits |= unsigned{matches} << bit;
      others += matches ? 0 : 1;
    }
    to[word] = bits;
  }
  if (others != 0) __nvvm_atom_add_gen_ll(reinterpret_cast<long long*>(unset), others);
}
