#include "Like.h"

#include "Bytes.h"

using namespace kiln::runtime;

namespace {

Byte lowerAscii(Byte byte) { return byte >= 'A' && byte <= 'Z' ? byte | 0x20 : byte; }

/// The lower case of the character at `text` if that is ASCII, and else a byte that is not.
Byte lowerCharacter(const Byte* text) {
  if (text[0] == 0xC4 && text[1] == 0xB0) return 'i';                     // Dotted capital I.
  if (text[0] == 0xE2 && text[1] == 0x84 && text[2] == 0xAA) return 'k';  // The Kelvin sign.
  return lowerAscii(text[0]);
}

}  // namespace

/// Only the last % is ever retried, so the steps are at most the product of the two lengths.
/// `escape` is -1, or a byte that does not end the pattern. To ignore case, the pattern is ASCII.
extern "C" int32_t kiln_like(const Byte* text, int32_t size, const Byte* pattern,
                             int32_t patternSize, int32_t escape, int32_t ignoresCase,
                             LikeState* state) {
  auto [at, next, retryText, retryPattern] = *state;
#pragma nounroll
  for (int32_t steps = 0; steps < kLikeSteps; ++steps) {
    const int32_t symbol = next < patternSize ? pattern[next] : -2;
    if (symbol == '%') {
      retryText = at;
      retryPattern = ++next;
      if (next == patternSize) return kLikeMatches;
      continue;
    }
    if (at == size) return next == patternSize ? kLikeMatches : kLikeDiffers;
    if (next < patternSize) {
      const bool escaped = symbol == escape;
      const Byte wanted = escaped ? pattern[next + 1] : static_cast<Byte>(symbol);
      const bool takesCharacter =
          (symbol == '_' && !escaped) ||
          (ignoresCase != 0 && lowerCharacter(text + at) == lowerAscii(wanted));
      if (takesCharacter || text[at] == wanted) {
        at = takesCharacter ? nextCharacter(text, size, at) : at + 1;
        next += escaped ? 2 : 1;
        continue;
      }
    }
    if (retryPattern == 0) return kLikeDiffers;
    retryText = nextCharacter(text, size, retryText);
    at = retryText;
    next = retryPattern;
  }
  *state = {at, next, retryText, retryPattern};
  return kLikeUnfinished;
}
