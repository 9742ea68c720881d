#include "Bytes.h"
#include "Utf8.h"

using namespace kiln::runtime;

namespace {

/// The top bit of each byte that starts a character.
uint64_t characterStarts(uint64_t word) { return (~word | word << 1) & eachByte(0x80); }

/// Writes `transform` of each word of `from`, and no byte beyond `size`: that is another string's.
template <typename Transform>
void transformBytes(Byte* to, const Byte* from, int32_t size, Transform transform) {
  const auto writeBytes = [&](int32_t count) {
    if (count == 0) return;
    uint64_t word = transform(loadWord(from));
#pragma nounroll
    for (int32_t i = 0; i < count; ++i, word >>= 8) to[i] = static_cast<Byte>(word);
    to += count;
    from += count;
    size -= count;
  };
#ifdef __NVPTX__
  const auto untilAligned = static_cast<int32_t>(-misalignment(to, 8) & 7);
  writeBytes(untilAligned < size ? untilAligned : size);
#pragma nounroll
  for (; size >= 8; size -= 8, to += 8, from += 8) {
    *reinterpret_cast<uint64_t*>(to) = transform(loadWord(from));
  }
  writeBytes(size);
#else
  if (size < 8) {
    writeBytes(size);
    return;
  }
  const auto writeWord = [&](int32_t at) {
    const uint64_t word = transform(loadWord(from + at));
    __builtin_memcpy(to + at, &word, sizeof word);
  };
#pragma nounroll
  for (int32_t at = 0; at < size - 8; at += 8) writeWord(at);
  writeWord(size - 8);
#endif
}

/// UTF-8 lets no character's bytes appear inside another's.
bool isInSet(const Byte* character, int32_t size, const Byte* set, int32_t setSize) {
#pragma nounroll
  for (int32_t at = 0; at <= setSize - size; ++at) {
    if (set[at] == character[0] && (size == 1 || equalBytes(set + at, character, size)))
      return true;
  }
  return false;
}

}  // namespace

extern "C" {

int32_t kiln_equal(const Byte* a, int32_t aSize, const Byte* b, int32_t bSize) {
  return static_cast<int32_t>(aSize == bSize && equalBytes(a, b, aSize));
}

/// Negative, 0 or positive, comparing unsigned bytes.
int32_t kiln_compare(const Byte* a, int32_t aSize, const Byte* b, int32_t bSize) {
#pragma nounroll
  for (int32_t rest = aSize < bSize ? aSize : bSize; rest > 0; rest -= 8, a += 8, b += 8) {
    const uint64_t x = loadWord(a) & firstBytes(rest);
    const uint64_t y = loadWord(b) & firstBytes(rest);
    if (x != y) return __builtin_bswap64(x) < __builtin_bswap64(y) ? -1 : 1;
  }
  return aSize - bSize;
}

uint64_t kiln_first_word(const Byte* text, int32_t size) {
  return loadWord(text) & firstBytes(size);
}

/// Up to 7 bytes, with their number in the top byte; all ones for more.
uint64_t kiln_pack_short(const Byte* text, int32_t size) {
  return size > 7 ? ~uint64_t{0} : kiln_first_word(text, size) | static_cast<uint64_t>(size) << 56;
}

/// `seed` is the hash of the pieces before this one, or 0.
uint64_t kiln_hash_bytes(uint64_t seed, const Byte* text, int32_t size) {
  constexpr uint64_t kOdd = 0x9E37'79B9'7F4A'7C15;
  const auto mix = [](uint64_t x) {
    x *= kOdd;
    return x ^ x >> 32;
  };
  uint64_t hash = seed + static_cast<uint64_t>(size) * kOdd;
#pragma nounroll
  for (; size > 8; size -= 8, text += 8) hash = mix(hash ^ loadWord(text));
  hash = mix(hash ^ kiln_first_word(text, size));
  return mix(mix(hash ^ hash >> 29));
}

void kiln_copy_bytes(Byte* to, const Byte* from, int32_t size) {
  transformBytes(to, from, size, [](uint64_t word) { return word; });
}

/// Copies ASCII text, with the 26 letters from `firstLetter` on in the other case.
void kiln_flip_case(Byte* to, const Byte* from, int32_t size, int32_t firstLetter) {
  // Each sum carries into a byte's top bit once the byte reaches a bound.
  const uint64_t fromFirst = eachByte(static_cast<Byte>(128 - firstLetter));
  const uint64_t afterLast = fromFirst - eachByte(26);
  transformBytes(to, from, size, [&](uint64_t word) {
    const uint64_t low = word & eachByte(0x7F);
    return word ^ ((low + fromFirst) & ~(low + afterLast) & eachByte(0x80)) >> 2;
  });
}

int32_t kiln_count_characters(const Byte* text, int32_t size) {
  int32_t count = 0;
#pragma nounroll
  for (; size > 0; size -= 8, text += 8) {
    count += __builtin_popcountll(characterStarts(loadWord(text)) & firstBytes(size));
  }
  return count;
}

/// The offset at which a character starts after `count` others have; at most `size`.
int32_t kiln_skip_characters(const Byte* text, int32_t size, int32_t count) {
#pragma nounroll
  for (int32_t rest = size; rest > 0; rest -= 8) {
    uint64_t starts = characterStarts(loadWord(text + (size - rest))) & firstBytes(rest);
    const int32_t here = __builtin_popcountll(starts);
    if (count < here) {
#pragma nounroll
      for (; count > 0; --count) starts &= starts - 1;
      return size - rest + __builtin_ctzll(starts) / 8;
    }
    count -= here;
  }
  return size;
}

/// -1 for the empty string.
int32_t kiln_first_code_point(const Byte* text, int32_t size) {
  if (size == 0) return -1;
  if (text[0] < 0x80) return text[0];
  const int32_t bytes = nextCharacter(text, size < 4 ? size : 4, 0);
  int32_t point = text[0] & (0x7F >> bytes);
  for (int32_t i = 1; i < bytes; ++i) point = point << 6 | (text[i] & 0x3F);
  return point;
}

int32_t kiln_code_point_bytes(int32_t point) {
  if (point < 0x800) return point < 0x80 ? 1 : 2;
  return point < 0x1'0000 ? 3 : 4;
}

/// Returns the number of bytes.
int32_t kiln_write_code_point(Byte* to, int32_t point) {
  const int32_t bytes = kiln_code_point_bytes(point);
  for (int32_t i = bytes - 1; i > 0; --i, point >>= 6) to[i] = 0x80 | (point & 0x3F);
  to[0] = static_cast<Byte>(bytes == 1 ? point : 0xFF00 >> bytes | point);
  return bytes;
}

/// The bytes of the first characters that are in `set`. It stops once they are `enough`.
int32_t kiln_trim_start(const Byte* text, int32_t size, const Byte* set, int32_t setSize,
                        int32_t enough) {
  int32_t at = 0;
  while (at < size && at < enough) {
    const int32_t next = nextCharacter(text, size, at);
    if (!isInSet(text + at, next - at, set, setSize)) break;
    at = next;
  }
  return at;
}

/// The same for the last characters.
int32_t kiln_trim_end(const Byte* text, int32_t size, const Byte* set, int32_t setSize,
                      int32_t enough) {
  int32_t end = size;
  while (end > 0 && size - end < enough) {
    int32_t last = end - 1;
    while (last > 0 && isContinuation(text[last])) --last;
    if (!isInSet(text + last, end - last, set, setSize)) break;
    end = last;
  }
  return size - end;
}

/// One more row of the table of edit distances: from each prefix of `text` to what ends in `byte`.
/// `row` is for the `size` prefixes that are not empty, and `number` counts the rows before.
void kiln_edit_row(int32_t* row, const Byte* text, int32_t size, int32_t byte, int32_t number) {
  int32_t diagonal = number;
  int32_t left = number + 1;
  for (int32_t i = 0; i < size; ++i) {
    const int32_t above = number == 0 ? i + 1 : row[i];
    const int32_t replaced = diagonal + (text[i] == byte ? 0 : 1);
    const int32_t stepped = (above < left ? above : left) + 1;
    row[i] = left = replaced < stepped ? replaced : stepped;
    diagonal = above;
  }
}

int32_t kiln_is_utf8(const Byte* text, int32_t size) { return isUtf8(text, size) ? 1 : 0; }

}  // extern "C"
