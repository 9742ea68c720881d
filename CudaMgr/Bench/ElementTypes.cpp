#include "CudaMgr/Bench/ElementTypes.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>

namespace kiln::bench {
namespace {

/// In the order of `ElementType`.
constexpr std::pair<std::string_view, ElementFormat> kElementTypes[] = {
    {"i8", {1, 0}},  {"i16", {2, 0}},  {"i32", {4, 0}}, {"i64", {8, 0}},  {"u8", {1, 0}},
    {"u16", {2, 0}}, {"u32", {4, 0}},  {"u64", {8, 0}}, {"e4m3", {1, 4}}, {"e5m2", {1, 5}},
    {"f16", {2, 5}}, {"bf16", {2, 8}}, {"f32", {4, 8}}, {"f64", {8, 11}}};

}  // namespace

std::string_view nameOf(ElementType type) { return kElementTypes[static_cast<size_t>(type)].first; }

ElementFormat formatOf(ElementType type) { return kElementTypes[static_cast<size_t>(type)].second; }

std::optional<ElementType> elementTypeNamed(std::string_view name) {
  for (size_t i = 0; i < std::size(kElementTypes); ++i) {
    if (kElementTypes[i].first == name) return static_cast<ElementType>(i);
  }
  return std::nullopt;
}

ElementFormat::Bits roundTo(ElementFormat format, double value) {
  using Bits = ElementFormat::Bits;
  if (format.bytes == sizeof(double)) return std::bit_cast<Bits>(value);
  if (format.bytes == sizeof(float)) return std::bit_cast<uint32_t>(static_cast<float>(value));
  if (std::isnan(value)) return format.signBit() - 1;
  const double size = std::min(std::abs(value), 0x1p200);
  const int exponent = std::max(std::ilogb(size), 1 - format.bias());
  // With its leading bit, which adds the last 1 to the exponent.
  const auto digits = static_cast<Bits>(
      std::nearbyint(std::ldexp(size, static_cast<int>(format.fractionBits()) - exponent)));
  const Bits magnitude =
      (static_cast<Bits>(exponent + format.bias() - 1) << format.fractionBits()) + digits;
  return std::min(magnitude, format.beyondFinite() - (format.hasInfinity() ? 0 : 1)) |
         (std::signbit(value) ? format.signBit() : 0);
}

std::string spellElement(ElementType type, ElementFormat::Bits bits) {
  const ElementFormat format = formatOf(type);
  if (type <= ElementType::I64)
    return std::to_string(static_cast<int64_t>((bits ^ format.signBit()) - format.signBit()));
  if (format.exponentBits == 0) return std::to_string(bits);
  char text[32];
  const double value = format.valueOf(bits);
  return {text, (type == ElementType::F64
                     ? std::to_chars(text, std::end(text), value)
                     : std::to_chars(text, std::end(text), static_cast<float>(value)))
                    .ptr};
}

}  // namespace kiln::bench
