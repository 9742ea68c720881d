#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "Shared/Type.h"

namespace kiln {

/// The types that an overload takes and gives, such as "DATE|TIMESTAMP, integer -> BIGINT". Besides
/// types' names there are the classes `integer`, `float`, `number`, `timestamp` and `any`, and
/// `same` for the kind of the first argument. "..." after the last parameter repeats it.
class TypeSignature {
 public:
  explicit TypeSignature(std::string_view text);

  bool fits(std::span<const Type> args, const Type& result) const;

 private:
  /// Each has a bit for each `TypeId`.
  std::vector<uint32_t> parameters_;
  uint32_t result_ = 0;
  bool repeats_ = false;
};

std::vector<std::string_view> splitText(std::string_view text, std::string_view separator);

}  // namespace kiln
