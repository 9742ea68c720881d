#include "Shared/Packed.h"

#include <bit>
#include <cstring>

#include "kiln/Error.h"

namespace kiln {
namespace {

Int128 bitsOf(const Scalar& value, const Type& type) {
  if (type == TypeId::Double) return std::bit_cast<uint64_t>(std::get<double>(value));
  if (type != TypeId::Float) return std::get<Int128>(value);
  return std::bit_cast<uint32_t>(static_cast<float>(std::get<double>(value)));
}

Scalar scalarOf(Payload payload, const Type& type) {
  if (payload.data() == nullptr) return {};
  if (type.isString()) return std::string(payload);
  const bool isNegative = type.isIntegral() && type.range().min < 0 && (payload.back() & 0x80) != 0;
  Int128 bits = isNegative ? -1 : 0;
  std::memcpy(&bits, payload.data(), payload.size());
  if (type == TypeId::Double) return std::bit_cast<double>(static_cast<uint64_t>(bits));
  if (type == TypeId::Float) return double{std::bit_cast<float>(static_cast<uint32_t>(bits))};
  return bits;
}

}  // namespace

int packedWidth(const Type& type) {
  if (type.isString()) return 0;
  if (type.isFloating()) return type == TypeId::Float ? 4 : 8;
  return static_cast<int>(
      std::bit_ceil(static_cast<unsigned>(bitWidth(type.range().span()) + 7) / 8));
}

Payload takeItem(std::string_view& packed, int width) {
  const auto header = static_cast<uint8_t>(packed[0]);
  uint32_t length = width != 0 || header == 0 ? width : header - 1;
  packed.remove_prefix(1);
  if (header == kLongItem) {
    std::memcpy(&length, packed.data(), sizeof length);
    packed.remove_prefix(sizeof length);
  }
  const Payload payload = header == 0 ? Payload() : Payload(packed.data(), length);
  packed.remove_prefix(length);
  return payload;
}

void appendItem(std::string& packed, Payload payload, int width) {
  if (payload.data() == nullptr) {
    packed.append(1 + width, '\0');
    return;
  }
  if (payload.size() > INT32_MAX) throw InputError("a nested value is longer than 2 GiB");
  const auto length = static_cast<uint32_t>(payload.size());
  const unsigned header = width != 0 ? 1 : std::min(length + 1, kLongItem);
  packed += static_cast<char>(header);
  if (header == kLongItem) packed.append(reinterpret_cast<const char*>(&length), sizeof length);
  packed += payload;
}

std::string packScalars(const std::vector<Scalar>& values, const Type& type) {
  std::string packed;
  for (size_t i = 0; i < values.size(); ++i) {
    const Type& item = type.itemType(i);
    const int width = packedWidth(item);
    if (isNull(values[i]) || width == 0) {
      appendItem(packed, isNull(values[i]) ? Payload() : std::get<std::string>(values[i]), width);
    } else {
      const Int128 bits = bitsOf(values[i], item);
      appendItem(packed, {reinterpret_cast<const char*>(&bits), static_cast<size_t>(width)}, width);
    }
  }
  return packed;
}

std::vector<Scalar> unpackScalars(std::string_view packed, const Type& type) {
  std::vector<Scalar> values;
  while (!packed.empty()) {
    const Type& item = type.itemType(values.size());
    values.push_back(scalarOf(takeItem(packed, packedWidth(item)), item));
  }
  return values;
}

}  // namespace kiln
