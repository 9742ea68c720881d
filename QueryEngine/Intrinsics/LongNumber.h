#pragma once

#include <stdint.h>

namespace kiln::runtime {

/// A natural number that is long enough to convert any text of a float exactly.
class LongNumber {
 public:
  explicit LongNumber(uint32_t value) : size_(value != 0 ? 1 : 0) { words_[0] = value; }

  bool isZero() const { return size_ == 0; }

  bool isBelow(const LongNumber& other) const {
    if (size_ != other.size_) return size_ < other.size_;
    int32_t i = size_ - 1;
    while (i >= 0 && words_[i] == other.words_[i]) --i;
    return i >= 0 && words_[i] < other.words_[i];
  }

  void multiplyAdd(uint32_t factor, uint32_t addend) {
    uint64_t carry = addend;
    for (int32_t i = 0; i < size_; ++i, carry >>= 32) {
      carry += uint64_t{words_[i]} * factor;
      words_[i] = static_cast<uint32_t>(carry);
    }
    if (carry != 0 && size_ < kWords) words_[size_++] = static_cast<uint32_t>(carry);
  }

  /// `other` is no greater.
  void subtract(const LongNumber& other) {
    int64_t borrow = 0;
    for (int32_t i = 0; i < size_; ++i, borrow >>= 32) {
      borrow += int64_t{words_[i]} - (i < other.size_ ? other.words_[i] : 0);
      words_[i] = static_cast<uint32_t>(borrow);
    }
    while (size_ > 0 && words_[size_ - 1] == 0) --size_;
  }

 private:
  /// The greatest is 5^(324 + 256), for the longest mantissa of the least float, times 2^17.
  static constexpr int32_t kWords = 44;

  uint32_t words_[kWords];
  int32_t size_;
};

}  // namespace kiln::runtime
