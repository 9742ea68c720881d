#include "FixedPoint.h"

#include "Bytes.h"

using kiln::runtime::kFixedPointWords;

namespace {

constexpr int kCountWords = 2;
constexpr int kFiniteWords = kFixedPointWords - kCountWords;
constexpr int kFractionBits = 52;
constexpr uint64_t kImplicitBit = uint64_t{1} << kFractionBits;
constexpr uint64_t kInfinity = uint64_t{0x7ff} << kFractionBits;
constexpr uint64_t kSign = uint64_t{1} << 63;

void negate(uint64_t* finite) {
  uint64_t carry = 1;
#pragma nounroll
  for (int i = 0; i < kFiniteWords; ++i) {
    finite[i] = ~finite[i] + carry;
    carry &= static_cast<uint64_t>(finite[i] == 0);
  }
}

/// The bits of the double nearest to a number that is not negative; the even one of two.
uint64_t roundMagnitude(const uint64_t* finite) {
  int top = kFiniteWords - 1;
  while (top > 0 && finite[top] == 0) --top;
  if (top == 0 && finite[0] < 2 * kImplicitBit) return finite[0];

  const int zeros = __builtin_clzll(finite[top]);
  const uint64_t second = top > 0 ? finite[top - 1] : 0;
  const uint64_t leading = (finite[top] << zeros) | (second >> 1 >> (63 - zeros));
  uint64_t rest = second << zeros;
  for (int i = 0; i < top - 1; ++i) rest |= finite[i];

  constexpr int kDropped = 63 - kFractionBits;
  const uint64_t kept = leading >> kDropped;
  const uint64_t dropped = (leading << (64 - kDropped)) | static_cast<uint64_t>(rest != 0);
  const bool up = dropped > kSign || (dropped == kSign && (kept & 1) != 0);
  // The leading bit of `kept`, and a carry out of it, add to the exponent.
  const auto exponent = static_cast<uint64_t>(int64_t{64} * top - zeros + kDropped);
  const uint64_t bits = (exponent << kFractionBits) + kept + static_cast<uint64_t>(up);
  return bits < kInfinity ? bits : kInfinity;
}

}  // namespace

extern "C" {

[[gnu::noinline]] void kiln_to_fixed_point(uint64_t* words, double value) {
#pragma nounroll
  for (int i = 0; i < kFixedPointWords; ++i) words[i] = 0;
  const auto bits = __builtin_bit_cast(uint64_t, value);
  const uint64_t magnitude = bits & ~kSign;
  if (magnitude >= kInfinity) {
    words[0] = static_cast<uint64_t>(bits != (kInfinity | kSign));
    words[1] = static_cast<uint64_t>(bits != kInfinity);
    return;
  }
  const uint64_t exponent = magnitude >> kFractionBits;
  const uint64_t shift = exponent == 0 ? 0 : exponent - 1;
  const uint64_t digits = magnitude - (shift << kFractionBits);
  uint64_t* finite = words + kCountWords;
  finite[shift / 64] = digits << (shift % 64);
  finite[shift / 64 + 1] = digits >> 1 >> (63 - shift % 64);
  if (bits != magnitude) negate(finite);
}

/// Changes `words`.
[[gnu::noinline]] double kiln_from_fixed_point(uint64_t* words) {
  if (words[0] != 0 && words[1] != 0) return __builtin_nan("");
  if (words[0] != 0) return __builtin_inf();
  if (words[1] != 0) return -__builtin_inf();
  uint64_t* finite = words + kCountWords;
  const uint64_t sign = finite[kFiniteWords - 1] & kSign;
  if (sign != 0) negate(finite);
  return __builtin_bit_cast(double, sign | roundMagnitude(finite));
}

}  // extern "C"
