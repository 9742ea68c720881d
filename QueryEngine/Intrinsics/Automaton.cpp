#include "Bytes.h"

using namespace kiln::runtime;

/// The state that `text` leads to from `state`. `transitions` has 256 entries for each state; the
/// first two states never change.
extern "C" int32_t kiln_run_automaton(const Byte* text, int32_t size, const uint16_t* transitions,
                                      int32_t state) {
  auto current = static_cast<uint32_t>(state);
#pragma nounroll
  for (; size >= 8 && current > 1; size -= 8, text += 8) {
    const uint64_t word = loadWord(text);
#pragma unroll
    for (int i = 0; i < 8; ++i) current = transitions[current << 8 | (word >> (8 * i) & 0xFF)];
  }
  uint64_t rest = loadWord(text);
#pragma nounroll
  for (; size > 0 && current > 1; --size, rest >>= 8) {
    current = transitions[current << 8 | (rest & 0xFF)];
  }
  return static_cast<int32_t>(current);
}
