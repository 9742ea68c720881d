#include "QueryEngine/Codegen/SqlValues/PowersOfTen.h"

#include "QueryEngine/Codegen/SqlValues/Dictionary.h"
#include "QueryEngine/Intrinsics/FloatText.h"

namespace kiln {
namespace {

/// The first 128 bits of 10^`exponent`, rounded up.
UInt128 leadingBitsOfPowerOfTen(int exponent) {
  // A power of five, scaled by a power of two that leaves every quotient enough bits.
  constexpr size_t kWords = 64;
  std::vector<uint32_t> number(kWords);
  number[kWords / 2] = 1;
  for (int i = 0; i < std::abs(exponent); ++i) {
    uint64_t carry = 0;
    for (size_t j = 0; j < kWords; ++j) {
      uint32_t& word = number[exponent > 0 ? j : kWords - 1 - j];
      const uint64_t wide = exponent > 0 ? uint64_t{word} * 5 + carry : carry << 32 | word;
      word = static_cast<uint32_t>(exponent > 0 ? wide : wide / 5);
      carry = exponent > 0 ? wide >> 32 : wide % 5;
    }
  }
  UInt128 bits = 0;
  for (size_t bit = kWords * 32; bits >> 127 == 0;) {
    --bit;
    bits = bits << 1 | (number[bit / 32] >> bit % 32 & 1);
  }
  constexpr int kLastExact = 55;
  return exponent >= 0 && exponent <= kLastExact ? bits : bits + 1;
}

}  // namespace

Value powersOfTen(ValueContext& context) {
  static const std::vector<uint64_t> kWords = [] {
    std::vector<uint64_t> words;
    for (int exponent = runtime::kLeastPowerOfTen; exponent <= runtime::kGreatestPowerOfTen;
         ++exponent) {
      const UInt128 bits = leadingBitsOfPowerOfTen(exponent);
      words.insert(words.end(), {static_cast<uint64_t>(bits), static_cast<uint64_t>(bits >> 64)});
    }
    return words;
  }();
  return constantArray(context, kWords);
}

}  // namespace kiln
