#include "QueryEngine/Arrow/Unpack.h"

#include <cstring>

#include "Shared/Unsupported.h"
#include "kiln/Error.h"

namespace kiln {
namespace {

// NOLINTBEGIN(misc-no-recursion): types nest.

class Unpacker {
 public:
  Unpacker(const Type& type, std::span<const Payload> values) : type_(type), values_(values) {}

  Owned<ArrowArray> build() && {
    const int64_t valid = addBits([](Payload value) { return value.data() != nullptr; });
    if (valid == std::ssize(values_)) parts_.buffers[0] = nullptr;
    if (type_.id() == TypeId::Struct) {
      addMembers();
    } else if (type_.isNested()) {
      addElements();
    } else if (type_ == TypeId::Boolean) {
      addBits([](Payload value) { return !value.empty() && value[0] != 0; });
    } else if (arrowWidth(type_) == 0) {
      addStrings();
    } else {
      addNumbers();
    }
    return arrowColumn(type_, std::ssize(values_), std::ssize(values_) - valid, std::move(parts_));
  }

 private:
  template <typename Item>
  Item* add(size_t count) {
    return static_cast<Item*>(
        parts_.add(std::make_shared<UInt128[]>(count * sizeof(Item) / 16 + 1)));
  }

  int32_t offset(size_t count) const {
    if (count <= INT32_MAX) return static_cast<int32_t>(count);
    throw ExecutionError(concat(values_.size(), " values of type ", type_.name(),
                                " hold over 2^31 bytes or elements, which Arrow cannot"));
  }

  /// Returns how many are set.
  int64_t addBits(bool (*test)(Payload)) {
    auto* const bits = add<uint8_t>(values_.size() / 8 + 1);
    int64_t set = 0;
    for (size_t row = 0; row < values_.size(); ++row) {
      const int bit = test(values_[row]) ? 1 : 0;
      bits[row / 8] |= bit << (row % 8);
      set += bit;
    }
    return set;
  }

  void addMembers() {
    std::vector<std::string_view> rests(values_.begin(), values_.end());
    std::vector<Payload> items(rests.size());
    for (const Field& member : type_.members()) {
      const int width = packedWidth(member.type);
      for (size_t row = 0; row < rests.size(); ++row) {
        items[row] = rests[row].empty() ? Payload() : takeItem(rests[row], width);
      }
      parts_.children.push_back(unpackToArrow(member.type, items));
    }
  }

  void addElements() {
    int32_t* ends = type_.id() == TypeId::Array ? nullptr : add<int32_t>(values_.size() + 1);
    const int width = packedWidth(type_.element());
    std::vector<Payload> items;
    for (std::string_view rest : values_) {
      if (rest.data() == nullptr) items.resize(items.size() + type_.arraySize());
      while (!rest.empty()) items.push_back(takeItem(rest, width));
      if (ends != nullptr) *++ends = offset(items.size());
    }
    parts_.children.push_back(unpackToArrow(type_.element(), items));
  }

  void addStrings() {
    auto* ends = add<int32_t>(values_.size() + 1);
    size_t total = 0;
    for (const Payload value : values_) *++ends = offset(total += value.size());
    char* bytes = add<char>(total);
    for (const Payload value : values_) bytes += value.copy(bytes, value.size());
  }

  void addNumbers() {
    const size_t width = arrowWidth(type_);
    char* to = add<char>(values_.size() * width);
    for (const Payload value : values_) {
      if (!value.empty()) {
        UInt128 bits =
            type_.id() == TypeId::Decimal && (value.back() & 0x80) != 0 ? ~UInt128{0} : 0;
        std::memcpy(&bits, value.data(), value.size());
        if (type_ == TypeId::Uuid) bits = toArrowUuid(bits);
        if (type_ == TypeId::Interval && !toArrowInterval(bits)) {
          throw notSupported("an INTERVAL of over 292 years in hours");
        }
        std::memcpy(to, &bits, width);
      }
      to += width;
    }
  }

  const Type& type_;
  std::span<const Payload> values_;
  ArrayParts parts_;
};

}  // namespace

Owned<ArrowArray> unpackToArrow(const Type& type, std::span<const Payload> values) {
  return Unpacker(type, values).build();
}

// NOLINTEND(misc-no-recursion)

}  // namespace kiln
