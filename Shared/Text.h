#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>

namespace kiln {

/// Joins strings, characters and integers. Far quicker to compile than `std::format`.
template <typename... Parts>
std::string concat(const Parts&... parts) {
  std::string text;
  const auto append = [&text]<typename Part>(const Part& part) {
    if constexpr (std::is_integral_v<Part> && !std::is_same_v<Part, char>) {
      text += std::to_string(part);
    } else {
      text += part;
    }
  };
  (append(parts), ...);
  return text;
}

/// The `describe`d items with `separator` between them.
template <typename Items, typename Describe>
std::string join(const Items& items, std::string_view separator, Describe describe) {
  std::string text;
  bool first = true;
  for (const auto& item : items) {
    if (!first) text += separator;
    first = false;
    text += describe(item);
  }
  return text;
}

/// Folds ASCII only, as DuckDB does for names.
std::string lowerCase(std::string_view text);

/// As SQL writes them.
std::string quoteName(std::string_view name);
std::string quoteString(std::string_view text);

/// `value` with `decimals` digits after the point.
std::string formatFixed(double value, int decimals);

/// Such as "512 B" or "1.5 GiB".
std::string formatBytes(uint64_t bytes);

}  // namespace kiln
