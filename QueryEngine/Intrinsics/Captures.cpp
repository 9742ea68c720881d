#include "QueryEngine/Intrinsics/Captures.h"

#include "QueryEngine/Intrinsics/Bytes.h"

using namespace kiln::runtime;

/// Goes through the bytes [at, end) of a text, and its end if `isLast`, from the state that
/// `transition` leads to. Returns the last transition.
/// @param classes  For each byte. The end of the text is class 0.
/// @param kept  For each of `transitions` that drops registers: a bit for each that stays.
extern "C" [[gnu::noinline]] uint32_t kiln_run_captures(const Byte* text, int32_t at, int32_t end,
                                                        int32_t isLast, const Byte* classes,
                                                        const uint32_t* transitions,
                                                        const uint32_t* kept, int32_t* registers,
                                                        uint32_t transition) {
  const auto step = [&](uint32_t byteClass, int32_t position) {
    const uint32_t entry = (transition & ((1U << kStateBits) - 1)) + byteClass;
    transition = transitions[entry];
    if (__builtin_expect(transition & kDropsRegisters, 0) != 0) {
      int32_t* to = registers;
#pragma nounroll
      for (uint32_t bits = kept[entry]; bits != 0; bits &= bits - 1)
        *to++ = registers[__builtin_ctz(bits)];
    }
    registers[transition >> kStateBits & (kCaptureRegisters - 1)] = position;
  };
  // No byte leads out of a state that ends the search, so that is tested only now and then.
  for (; at + 8 <= end && transition < kEndsSearch; at += 8) {
    const uint64_t word = loadWord(text + at);
#pragma unroll
    for (int i = 0; i < 8; ++i) step(classes[word >> (8 * i) & 0xFF], at + i);
  }
  for (uint64_t rest = loadWord(text + at); at < end + isLast && transition < kEndsSearch;
       ++at, rest >>= 8) {
    step(at < end ? classes[rest & 0xFF] : 0, at);
  }
  return transition;
}
