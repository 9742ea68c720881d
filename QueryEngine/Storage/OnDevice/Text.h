#pragma once

#include "QueryEngine/Intrinsics/Utf8.h"
#include "QueryEngine/Storage/Facts.h"
#include "QueryEngine/Storage/OnDevice/Staging.h"

namespace kiln::staging {

/// A string in padded memory, for one lane.
struct Text {
  Text(const uint8_t* bytes, uint32_t length) : bytes(bytes), length(length) {}
  Text(const Entries& entries, uint64_t entry)
      : Text(asBytes(entries.addresses[entry]), entries.lengths[entry]) {}

  /// The bytes from `first` on, and then zeros.
  uint64_t word(uint32_t first) const {
    return wordAt(bytes + first) & UINT64_MAX >> 8 * (8 - lesser(length - first, 8U));
  }

  /// @param seen  Gets all bits that any of its words has.
  uint64_t hash(uint64_t& seen) const {
    uint64_t hash = length;
    for (uint32_t i = 0; i < length; i += 8) {
      seen |= word(i);
      hash = mixKey(hash) + word(i);
    }
    return hash;
  }
  uint64_t hash() const {
    uint64_t seen = 0;
    return hash(seen);
  }

  bool operator==(const Text& other) const {
    bool isSame = length == other.length;
    for (uint32_t i = 0; i < length && isSame; i += 8) isSame = word(i) == other.word(i);
    return isSame;
  }

  bool isUtf8() const { return runtime::isUtf8(bytes, length); }

  const uint8_t* bytes;
  uint32_t length;
};

}  // namespace kiln::staging
