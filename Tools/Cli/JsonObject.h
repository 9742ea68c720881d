#pragma once

#include <cmath>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "Tools/Results/Strings.h"

namespace kiln::tools {

/// Writes a JSON object for people as well as programs: numbers in plain digits, which Boost.JSON
/// does not give, and each element of a list on a line of its own.
class JsonObject {
 public:
  /// `value` is a number, a bool, a string, a `JsonObject`, or an optional or vector of those.
  template <typename Value>
  JsonObject& add(std::string_view name, const Value& value) {
    fields_ += (fields_.empty() ? "" : ", ") + jsonString(name) + ": " + spell(value);
    return *this;
  }

  std::string text() const { return '{' + fields_ + '}'; }

 private:
  template <typename Value>
  static std::string spell(const Value& value) {
    if constexpr (std::is_same_v<Value, bool>) {
      return value ? "true" : "false";
    } else if constexpr (std::is_integral_v<Value>) {
      return std::to_string(value);
    } else if constexpr (std::is_floating_point_v<Value>) {
      return std::isfinite(value) ? formatted("%.9g", value) : "null";
    } else if constexpr (std::is_same_v<Value, JsonObject>) {
      return value.text();
    } else {
      return jsonString(value);
    }
  }

  template <typename Value>
  static std::string spell(const std::optional<Value>& value) {
    return value ? spell(*value) : "null";
  }

  template <typename Value>
  static std::string spell(const std::vector<Value>& values) {
    std::string list;
    for (const Value& value : values) list += (list.empty() ? "\n  " : ",\n  ") + spell(value);
    return '[' + list + "\n]";
  }

  std::string fields_;
};

}  // namespace kiln::tools
