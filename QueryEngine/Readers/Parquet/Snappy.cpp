#include "QueryEngine/Readers/Parquet/Snappy.h"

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

}  // namespace

bool unsnappy(std::string_view from, std::span<char> to) {
  if (takeVarint(from) != to.size()) return false;
  const char* in = from.data();
  const char* const inEnd = in + from.size();
  char* out = to.data();
  char* const outEnd = out + to.size();
  while (in < inEnd) {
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
