#pragma once

#include <bit>
#include <compare>
#include <span>

#include "QueryEngine/Import/Substrait/Schema.h"
#include "QueryEngine/Import/Substrait/Wire.h"
#include "Shared/Unsupported.h"

namespace kiln::substrait {

inline constexpr size_t kMaxPlanBytes = size_t{64} << 20;
inline constexpr size_t kMaxMessageDepth = 1000;
inline constexpr size_t kMaxFields = 4'000'000;

/// The value of one field, the same whether it came as JSON or as binary. A field that is absent is
/// false, and reads as zero, as no text, and as a message without fields.
struct Message {
  const FieldSchema* field = nullptr;
  int64_t integer = 0;  ///< Also a Boolean, an enumerator's number, or the bits of a double.
  std::string text;  ///< Also bytes, or an enumerator's name without its enum's, such as "INNER".
  std::vector<Message> fields;  ///< By their numbers.

  explicit operator bool() const { return field != nullptr; }
  /// Of the field, as the .proto files spell it.
  std::string_view name() const { return field != nullptr ? std::string_view(field->name) : ""; }
  double real() const { return std::bit_cast<double>(integer); }

  std::span<const Message> all(std::string_view name) const;
  const Message& operator[](std::string_view name) const;

  /// @throws InputError  It is absent.
  const Message& require(std::string_view name) const;
  /// The field that is set of its first `oneof`.
  /// @throws InputError  None is.
  const Message& choice() const;

  /// Its integer, as a position among `count` things.
  /// @throws InputError  It is past them.
  size_t position(size_t count, std::string_view things) const;

  /// By content.
  std::strong_ordering compare(const Message& other) const;
};

struct ByContent {
  bool operator()(const Message* a, const Message* b) const { return std::is_lt(a->compare(*b)); }
};

/// @param plan  JSON if it starts with a brace, and otherwise binary.
/// @throws InputError  It is malformed, or past a limit.
/// @throws UnsupportedError  It has a field that the schema lacks, which might change its meaning.
Message readPlan(std::string_view plan);

template <typename... Parts>
[[noreturn]] void refuse(const Parts&... parts) {
  throw notSupported("Substrait's ", parts...);
}

}  // namespace kiln::substrait
