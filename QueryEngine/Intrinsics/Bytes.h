#pragma once

#include <stdint.h>

// Strings are read a word at a time. That reads a little past their end, and on a GPU from the
// aligned address before their start, both of which `DeviceMemory` allows.

namespace kiln::runtime {

using Byte = uint8_t;

/// A mere assumption of alignment is lost in some rewrites, and a GPU then loads single bytes.
template <typename Word>
Word loadAligned(const Byte* address) {
  using Aliasing __attribute__((may_alias)) = Word;
  return *reinterpret_cast<const Aliasing*>(address);
}

inline uint32_t misalignment(const Byte* address, uint32_t alignment) {
  return static_cast<uint32_t>(reinterpret_cast<uintptr_t>(address)) & (alignment - 1);
}

/// The 8 bytes that start `bytes` (0 to 7) into `low` and go on in `high`.
inline uint64_t funnel(uint64_t low, uint64_t high, uint32_t bytes) {
  return low >> (8 * bytes) | high << 1 << (63 - 8 * bytes);
}

/// The 8 bytes at any address.
inline uint64_t loadWord(const Byte* address) {
#ifdef __NVPTX__
  // An unaligned load would be split into bytes.
  const uint32_t skew = misalignment(address, 8);
  const Byte* aligned = address - skew;
  return funnel(loadAligned<uint64_t>(aligned), loadAligned<uint64_t>(aligned + 8), skew);
#else
  uint64_t word = 0;
  __builtin_memcpy(&word, address, sizeof word);
  return word;
#endif
}

/// Selects the first `count` bytes of a word; all of it from 8 on.
inline uint64_t firstBytes(int32_t count) {
  return count >= 8 ? ~uint64_t{0} : (uint64_t{1} << (8 * count)) - 1;
}

constexpr uint64_t eachByte(Byte value) { return 0x0101'0101'0101'0101ULL * value; }

inline bool equalBytes(const Byte* a, const Byte* b, int32_t size) {
#pragma nounroll
  for (; size > 8; size -= 8, a += 8, b += 8) {
    if (loadWord(a) != loadWord(b)) return false;
  }
  return ((loadWord(a) ^ loadWord(b)) & firstBytes(size)) == 0;
}

/// Whether a byte of UTF-8 goes on with a character rather than starting one.
inline bool isContinuation(Byte byte) { return (byte & 0xC0) == 0x80; }

/// The offset of the character after the one at `at`.
inline int32_t nextCharacter(const Byte* text, int32_t size, int32_t at) {
  ++at;
  while (at < size && isContinuation(text[at])) ++at;
  return at;
}

}  // namespace kiln::runtime
