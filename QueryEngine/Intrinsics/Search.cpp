#include "WordSearch.h"

using namespace kiln::runtime;

namespace {

#ifdef __NVPTX__

template <typename Filter, bool kIsBrief>
int32_t find(const Byte* text, int32_t size, const Needle& needle) {
  return findByWords<Filter, kIsBrief>(text, size, needle);
}

#else

/// A bit for each of the 64 bytes at `text` that equals `byte`.
uint64_t positionsOf(const Byte* text, Byte byte) {
  using Block = Byte __attribute__((ext_vector_type(64)));
  using Bits = bool __attribute__((ext_vector_type(64)));
  Block block;
  __builtin_memcpy(&block, text, sizeof block);
  return __builtin_bit_cast(uint64_t, __builtin_convertvector(block == byte, Bits));
}

/// Tests the first, middle and last byte at 64 offsets at once.
template <typename Filter, bool kIsBrief>
int32_t find(const Byte* text, int32_t size, const Needle& needle) {
  const int32_t middle = needle.size / 2;
  const int32_t last = needle.size - 1;
#pragma nounroll
  for (int32_t starts = size - last; starts > 0; starts -= 64) {
    const int32_t at = size - last - starts;
    uint64_t candidates = positionsOf(text + at, needle.bytes[0]) &
                          positionsOf(text + at + middle, needle.bytes[middle]) &
                          positionsOf(text + at + last, needle.bytes[last]) &
                          (~uint64_t{0} >> (starts < 64 ? 64 - starts : 0));
#pragma nounroll
    for (; candidates != 0; candidates &= candidates - 1) {
      const int32_t start = at + __builtin_ctzll(candidates);
      if (equalBytes(text + start, needle.bytes, needle.size)) return start;
    }
  }
  return -1;
}

#endif

}  // namespace

// Each gives the offset of the first match, or -1. `head` is `kiln_first_word` of the needle.
#define KILN_FIND(name, Filter, isBrief)                                                          \
  extern "C" int32_t name(const Byte* text, int32_t size, const Byte* needle, int32_t needleSize, \
                          uint64_t head) {                                                        \
    return needleSize == 0 ? 0 : find<Filter, isBrief>(text, size, {needle, needleSize, head});   \
  }

// A name's number is the fewest bytes that its needle may have.
KILN_FIND(kiln_find_0, ShortFilter, false)
KILN_FIND(kiln_find_4, MediumFilter, false)
KILN_FIND(kiln_find_7, LongFilter, false)
KILN_FIND(kiln_find_brief_0, ShortFilter, true)
KILN_FIND(kiln_find_brief_4, MediumFilter, true)
KILN_FIND(kiln_find_brief_7, LongFilter, true)
