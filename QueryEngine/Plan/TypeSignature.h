#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "Shared/Type.h"

namespace kiln {

/// The types that an overload takes and gives, such as "DATE|TIMESTAMP, integer -> BIGINT". Besides
/// types' names there are the classes `integer`, `float`, `number`, `timestamp`, `nested`, `flat`
/// (all but those) and `any`, and `same` for the kind of the first argument. "..." after the last
/// parameter repeats it. VARCHAR takes JSON too.
struct TypeSignature {
  struct Choices {
    explicit Choices(std::string_view text);
    bool isSame() const { return ids == 0; }
    bool covers(const Type& type) const { return (ids >> static_cast<int>(type.id()) & 1) != 0; }

    std::string_view text;
    uint32_t ids = 0;  ///< A bit for each `TypeId`.
  };

  explicit TypeSignature(std::string_view text);

  const Choices& parameter(size_t i) const {
    return parameters[std::min(i, parameters.size() - 1)];
  }
  bool takes(size_t count) const {
    return repeats ? count >= parameters.size() : count == parameters.size();
  }
  bool takes(std::span<const Type> args) const;
  bool gives(const Type& type, std::span<const Type> args) const;

  std::string_view text;
  std::vector<Choices> parameters;
  bool repeats = false;
  Choices result;
};

std::vector<std::string_view> splitText(std::string_view text, std::string_view separator);

}  // namespace kiln
