#include "QueryEngine/Intrinsics/RareValues.h"

#include "QueryEngine/Intrinsics/Bytes.h"

using namespace kiln::runtime;

namespace {

int32_t compareQuestions(const Question& asked, const Byte* bytes, const Question* known) {
  if (asked.call != known->call) return asked.call < known->call ? -1 : 1;
  if (asked.length != known->length) return asked.length < known->length ? -1 : 1;
  const auto* other = reinterpret_cast<const Byte*>(known + 1);
  for (uint32_t i = 0; i < asked.length; ++i) {
    if (bytes[i] != other[i]) return bytes[i] - other[i];
  }
  return 0;
}

}  // namespace

extern "C" {

/// The offset of the answer in `answers`; or 0, and then the question is added to `open`, as far as
/// that has room.
/// @param answers  The offsets of `count` questions in their order, behind each of which lies its
///   answer.
// NOLINTBEGIN(readability-non-const-parameter): the built-in writes through it.
[[gnu::noinline]] int32_t kiln_answer_or_ask(int32_t call, const Byte* bytes, int32_t length,
                                             const Byte* answers, int32_t count, Byte* open,
                                             uint64_t room, uint64_t* openBytes) {
  const Question asked{static_cast<uint32_t>(call), static_cast<uint32_t>(length)};
  for (int32_t low = 0; low < count;) {
    const int32_t middle = (low + count) / 2;
    const auto offset = loadAligned<uint32_t>(answers + sizeof(uint32_t) * middle);
    const int32_t order =
        compareQuestions(asked, bytes, reinterpret_cast<const Question*>(answers + offset));
    if (order == 0) return static_cast<int32_t>(offset + asked.size());
    order < 0 ? count = middle : low = middle + 1;
  }
  const uint64_t at = __atomic_fetch_add(openBytes, asked.size(), __ATOMIC_RELAXED);
  if (at + sizeof asked <= room) *reinterpret_cast<Question*>(open + at) = asked;
  if (at + asked.size() > room || asked.length > Question::kMostBytes) return 0;
  for (int32_t i = 0; i < length; ++i) open[at + sizeof asked + i] = bytes[i];
  return 0;
}
// NOLINTEND(readability-non-const-parameter)

}  // extern "C"
