#include "Shared/Text.h"

#include <array>
#include <charconv>

namespace kiln {

std::string formatFixed(double value, int decimals) {
  std::array<char, 400> digits{};
  const auto result =
      std::to_chars(digits.begin(), digits.end(), value, std::chars_format::fixed, decimals);
  return {digits.data(), result.ptr};
}

std::string formatBytes(uint64_t bytes) {
  if (bytes < 1024) return concat(bytes, " B");
  constexpr std::array kUnits{"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  double value = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  for (; value >= 1024; ++unit) value /= 1024;
  return concat(formatFixed(value, 1), ' ', kUnits.at(unit));
}

}  // namespace kiln
