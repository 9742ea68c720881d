#include "QueryEngine/Readers/Parquet/Snappy.h"

#include <array>
#include <utility>

#include "QueryEngine/Readers/Parquet/Thrift.h"
#include "QueryEngine/Storage/Packing.h"

namespace kiln::parquet {
namespace {

template <typename Word>
void moveWord(char* to, const char* from) {
  const auto word = loadAt<Word>(from);
  std::memcpy(to, &word, sizeof word);
}

/// Repeats what lies `distance` before `to`, which may be less than `length`.
void repeat(char* to, size_t distance, size_t length) {
  const char* from = to - distance;
  if (distance >= length && length <= 16) {
    moveWord<UInt128>(to, from);
  } else if (distance >= 8) {
    for (size_t i = 0; i < length; i += 8) moveWord<uint64_t>(to + i, from + i);
  } else {
    for (size_t i = 0; i < length; ++i) to[i] = from[i];
  }
}

/// What a tag says, in a form that is the same for a literal and for a copy.
struct ShortStep {
  uint8_t length;
  uint16_t distanceBase;  ///< The distance is this, plus the masked bytes after the tag.
  uint32_t distanceMask;
};

constexpr size_t kShortBytes = sizeof(UInt128);

constexpr auto kShortSteps = [] {
  std::array<ShortStep, 256> steps{};
  for (unsigned tag = 0; tag < steps.size(); tag += 4) {
    const auto length = static_cast<uint8_t>(tag / 4 + 1);
    steps[tag] = {length, kShortBytes, 0};
    steps[tag + 1] = {static_cast<uint8_t>(tag / 4 % 8 + 4), static_cast<uint16_t>(tag >> 5 << 8),
                      0xFF};
    steps[tag + 2] = {length, 0, 0xFFFF};
    steps[tag + 3] = {UINT8_MAX, 0, 0};
  }
  return steps;
}();

/// Takes literals and copies for as long as one move does each. No branch asks which it is, since
/// in text a processor cannot guess that. Either side may end up just past its end.
[[gnu::always_inline]] inline void takeShortSteps(const char*& in, const char* inEnd, char*& out,
                                                  std::span<char> to) {
  size_t tag = loadAt<uint8_t>(in);
  while (in < inEnd && out < to.data() + to.size()) {
    const ShortStep step = kShortSteps[tag];
    const size_t distance = (loadAt<uint32_t>(in + 1) & step.distanceMask) + step.distanceBase;
    if (step.length > kShortBytes || distance < step.length ||
        std::cmp_greater(distance, out - to.data())) [[unlikely]] {
      return;
    }
    const bool isLiteral = tag % 4 == 0;
    moveWord<UInt128>(out, __builtin_unpredictable(isLiteral) ? in + 1 : out - distance);
    out += step.length;

    // Both candidates for the next tag are loaded before the choice, which the compiler must not
    // undo: from tag to tag is the longest chain of the loop.
    const size_t literalBytes = tag / 4 + 2;
    const size_t copyBytes = tag % 4 + 1;
    size_t afterLiteral = loadAt<uint8_t>(in, literalBytes);
    size_t afterCopy = loadAt<uint8_t>(in, copyBytes);
    asm("" : "+r"(afterLiteral), "+r"(afterCopy));
    in += __builtin_unpredictable(isLiteral) ? literalBytes : copyBytes;
    tag = __builtin_unpredictable(isLiteral) ? afterLiteral : afterCopy;
  }
}

}  // namespace

bool unsnappy(std::string_view from, std::span<char> to) {
  if (takeVarint(from) != to.size()) return false;
  const char* in = from.data();
  const char* const inEnd = in + from.size();
  char* out = to.data();
  char* const outEnd = out + to.size();
  while (in < inEnd) {
    takeShortSteps(in, inEnd, out, to);
    if (in >= inEnd || out > outEnd) break;
    const auto tag = static_cast<uint8_t>(*in++);
    const auto operand = loadAt<uint32_t>(in);
    ptrdiff_t length = (tag >> 2) + 1;
    if ((tag & 3) == 0) {
      if (length > 60) {  // The length of a long literal follows its tag.
        const ptrdiff_t bytes = length - 60;
        length = ptrdiff_t{operand & (UINT32_MAX >> (32 - 8 * bytes))} + 1;
        in += bytes;
      }
      if (length > inEnd - in || length > outEnd - out) return false;
      moveWord<UInt128>(out, in);
      if (length > 16) std::memcpy(out, in, length);
      in += length;
    } else {
      ptrdiff_t distance = 0;
      if ((tag & 3) == 1) {
        length = ((tag >> 2) & 7) + 4;
        distance = (tag >> 5) << 8 | (operand & 0xFF);
        in += 1;
      } else {
        distance = (tag & 3) == 2 ? operand & 0xFFFF : operand;
        in += (tag & 3) == 2 ? 2 : 4;
      }
      if (distance == 0 || distance > out - to.data() || length > outEnd - out) return false;
      repeat(out, distance, length);
    }
    out += length;
  }
  return in == inEnd && out == outEnd;
}

}  // namespace kiln::parquet
