#pragma once

#include <cstdint>
#include <cstring>
#include <string_view>

#include "Shared/Text.h"
#include "kiln/Error.h"

// The binary encoding of Protocol Buffers.

namespace kiln::substrait {

template <typename... Parts>
[[noreturn]] void malformed(const Parts&... parts) {
  throw InputError(concat("Malformed Substrait plan: ", parts...));
}

struct WireField {
  enum class Encoding : uint8_t { Varint = 0, Fixed64 = 1, Bytes = 2, Fixed32 = 5 };

  uint64_t number = 0;
  Encoding encoding = Encoding::Varint;
  uint64_t bits = 0;
  std::string_view bytes;
};

inline std::string_view takeBytes(std::string_view& rest, uint64_t count) {
  if (count > rest.size()) malformed("it ends within a field");
  const std::string_view bytes = rest.substr(0, count);
  rest.remove_prefix(count);
  return bytes;
}

inline uint64_t takeFixed(std::string_view& rest, size_t width) {
  uint64_t bits = 0;
  std::memcpy(&bits, takeBytes(rest, width).data(), width);
  return bits;
}

inline uint64_t takeVarint(std::string_view& rest) {
  uint64_t bits = 0;
  for (int shift = 0; shift < 64; shift += 7) {
    const uint64_t byte = takeFixed(rest, 1);
    bits |= (byte & 0x7F) << shift;
    if (byte < 0x80) return bits;
  }
  malformed("an integer has more than 64 bits");
}

inline WireField takeField(std::string_view& rest) {
  using enum WireField::Encoding;
  const uint64_t tag = takeVarint(rest);
  WireField field{tag >> 3, static_cast<WireField::Encoding>(tag & 7)};
  if (field.encoding == Varint) {
    field.bits = takeVarint(rest);
  } else if (field.encoding == Fixed64 || field.encoding == Fixed32) {
    field.bits = takeFixed(rest, field.encoding == Fixed64 ? 8 : 4);
  } else if (field.encoding == Bytes) {
    field.bytes = takeBytes(rest, takeVarint(rest));
  } else {
    field.number = 0;
  }
  if (field.number == 0) malformed("it is neither JSON nor Protocol Buffers");
  return field;
}

}  // namespace kiln::substrait
