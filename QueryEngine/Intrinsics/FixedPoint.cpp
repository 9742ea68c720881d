#include "FixedPoint.h"

#include "Bytes.h"

using kiln::runtime::kCountWords;
using kiln::runtime::kFixedPointWords;

namespace {

constexpr int kFiniteWords = kFixedPointWords - kCountWords;
constexpr int kFractionBits = 52;
constexpr uint64_t kImplicitBit = uint64_t{1} << kFractionBits;
constexpr uint64_t kInfinity = uint64_t{0x7ff} << kFractionBits;
constexpr uint64_t kSign = uint64_t{1} << 63;

void negate(uint64_t* finite, int count) {
  uint64_t carry = 1;
#pragma nounroll
  for (int i = 0; i < count; ++i) {
    finite[i] = ~finite[i] + carry;
    carry &= static_cast<uint64_t>(finite[i] == 0);
  }
}

/// Leaves the magnitude, and returns whether the number was negative.
bool dropSign(uint64_t* finite, int count) {
  const bool negative = (finite[count - 1] & kSign) != 0;
  if (negative) negate(finite, count);
  return negative;
}

/// The sum of a state's finite values.
struct Finite {
  explicit Finite(const uint64_t* state) {  // NOLINT(*-member-init): the loop sets `magnitude`.
#pragma nounroll
    for (int i = 0; i < kFiniteWords; ++i) magnitude[i] = state[kCountWords + i];
    negative = dropSign(magnitude, kFiniteWords);
  }

  uint64_t magnitude[kFiniteWords];
  bool negative;
};

/// Adds a magnitude times `factor` to the `count` words of `sum`.
void addProduct(uint64_t* sum, int count, const uint64_t* finite, uint64_t factor) {
  if (factor == 0) return;
  unsigned __int128 carry = 0;
#pragma nounroll
  for (int i = 0; i < count; ++i, carry >>= 64) {
    carry += static_cast<unsigned __int128>(i < kFiniteWords ? finite[i] : 0) * factor + sum[i];
    sum[i] = static_cast<uint64_t>(carry);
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

[[gnu::noinline]] double kiln_from_fixed_point(const uint64_t* state) {
  if (state[0] != 0 && state[1] != 0) return __builtin_nan("");
  if (state[0] != 0) return __builtin_inf();
  if (state[1] != 0) return -__builtin_inf();
  const Finite sum(state);
  return __builtin_bit_cast(double, (sum.negative ? kSign : 0) | roundMagnitude(sum.magnitude));
}

/// `count * products - first * second`; NaN unless all are finite.
[[gnu::noinline]] double kiln_fixed_point_spread(const uint64_t* products, const uint64_t* first,
                                                 const uint64_t* second, uint64_t count) {
  if ((products[0] | products[1] | first[0] | first[1] | second[0] | second[1]) != 0) {
    return __builtin_nan("");
  }
  const Finite p(products);
  const Finite a(first);
  const Finite b(second);
  // The product of two such numbers has twice their bits after the point.
  constexpr int kWords = 2 * kFiniteWords;
  constexpr int kPointWord = 1074 / 64;
  constexpr int kPointBit = 1074 % 64;
  uint64_t total[kWords];
#pragma nounroll
  for (uint64_t& word : total) word = 0;
#pragma nounroll
  for (int i = 0; i < kFiniteWords; ++i) {
    addProduct(total + i, kWords - i, a.magnitude, b.magnitude[i]);
  }

  // `total` is made to hold the result times the sign of `p`.
  if (p.negative == (a.negative != b.negative)) negate(total, kWords);
  addProduct(total + kPointWord, kWords - kPointWord, p.magnitude, count << kPointBit);
  addProduct(total + kPointWord + 1, kWords - kPointWord - 1, p.magnitude,
             count >> (64 - kPointBit));
  const bool negative = p.negative != dropSign(total, kWords);

  uint64_t* whole = total + kPointWord;
  uint64_t excess = 0;
#pragma nounroll
  for (int i = 0; i < kWords - kPointWord - 1; ++i) {
    whole[i] = whole[i] >> kPointBit | whole[i + 1] << (64 - kPointBit);
    if (i >= kFiniteWords) excess |= whole[i];
  }
  const uint64_t magnitude = (excess | total[kWords - 1]) != 0 ? kInfinity : roundMagnitude(whole);
  return __builtin_bit_cast(double, (negative && magnitude != 0 ? kSign : 0) | magnitude);
}

}  // extern "C"
