#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>

#include "QueryEngine/Storage/Packing.h"

namespace kiln {

/// Three words of a string, which cover all of a short one, so that hashing and comparing it need
/// no branch on its length. Eight bytes past the string's end must be readable.
class StringKey {
 public:
  explicit StringKey(std::string_view text) : text_(text) {
    const size_t last = std::max<size_t>(text.size(), 8) - 8;
    const size_t halfBits = 4 * (text.size() - last);  // Shifting by 64 at once is undefined.
    const uint64_t mask = ~(UINT64_MAX << halfBits << halfBits);
    head_ = wordAt(0) & mask;
    middle_ = wordAt(last / 2) & mask;
    tail_ = wordAt(last) & mask;
  }

  std::string_view text() const { return text_; }

  uint64_t hash() const {
    uint64_t hash = fold(head_ ^ kSalt[0], tail_ ^ kSalt[1]) +
                    fold(middle_ ^ kSalt[2], text_.size() ^ kSalt[3]);
    if (text_.size() > kCoveredBytes) {
      for (size_t i = 8; i + 8 < text_.size(); i += 16) {
        hash = fold(wordAt(i) ^ hash, wordAt(std::min(i + 8, text_.size() - 8)) ^ kSalt[1]);
      }
    }
    return hash;
  }

  bool operator==(const StringKey& other) const {
    const uint64_t difference = (head_ ^ other.head_) | (middle_ ^ other.middle_) |
                                (tail_ ^ other.tail_) | (text_.size() ^ other.text_.size());
    return difference == 0 && (text_.size() <= kCoveredBytes || text_ == other.text_);
  }

 private:
  static constexpr size_t kCoveredBytes = 24;
  /// Digits of pi.
  static constexpr uint64_t kSalt[] = {0x243f6a8885a308d3, 0x13198a2e03707344, 0xa4093822299f31d0,
                                       0xbe5466cf34e90c6c};

  static uint64_t fold(uint64_t a, uint64_t b) {
    const UInt128 product = UInt128{a} * b;
    return static_cast<uint64_t>(product) ^ static_cast<uint64_t>(product >> 64);
  }
  uint64_t wordAt(size_t offset) const { return loadAt<uint64_t>(text_.data() + offset); }

  std::string_view text_;
  uint64_t head_;
  uint64_t middle_;
  uint64_t tail_;
};

}  // namespace kiln
