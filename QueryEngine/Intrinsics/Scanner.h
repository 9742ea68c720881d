#pragma once

#include "QueryEngine/Intrinsics/Bytes.h"

namespace kiln::runtime {

inline bool isSpace(Byte byte) { return byte == ' ' || (byte >= '\t' && byte <= '\r'); }

inline bool isDigit(Byte byte) { return byte >= '0' && byte <= '9'; }

/// -1 unless it is a hexadecimal digit.
inline int32_t hexValue(Byte byte) {
  if (isDigit(byte)) return byte - '0';
  return (byte | 0x20) >= 'a' && (byte | 0x20) <= 'f' ? (byte | 0x20) - 'a' + 10 : -1;
}

inline Byte hexDigit(uint32_t value, char ten = 'a') {
  return value < 10 ? '0' + value : ten + value - 10;
}

class Scanner {
 public:
  Scanner(const Byte* text, int32_t size) : next_(text), end_(text + size) {}

  /// Whether there were any.
  bool skipSpaces() {
    const Byte* const start = next_;
    while (!atEnd() && isSpace(*next_)) ++next_;
    return next_ != start;
  }

  void trimSpaces() {
    skipSpaces();
    while (!atEnd() && isSpace(end_[-1])) --end_;
  }

  /// 0 at the end.
  Byte peek() const { return atEnd() ? 0 : *next_; }
  bool atEnd() const { return next_ == end_; }
  bool sees(Byte byte) const { return !atEnd() && *next_ == byte; }
  bool seesDigit() const { return !atEnd() && isDigit(*next_); }
  bool seesLetter(Byte lowerCase) const { return !atEnd() && (*next_ | 0x20) == lowerCase; }

  bool take(Byte byte) {
    if (!sees(byte)) return false;
    ++next_;
    return true;
  }

  bool takeLetter(Byte lowerCase) { return seesLetter(lowerCase) && take(*next_); }

  /// In lower case; 0, and nothing is taken, unless an ASCII letter is next.
  Byte takeAnyLetter() {
    return !atEnd() && (*next_ | 0x20) >= 'a' && (*next_ | 0x20) <= 'z' ? *next_++ | 0x20 : 0;
  }

  bool takeAlphanumeric() { return seesDigit() ? take(*next_) : takeAnyLetter() != 0; }

  /// -1, and nothing is taken, unless a hexadecimal digit is next.
  int32_t takeHexDigit() { return atEnd() || hexValue(*next_) < 0 ? -1 : hexValue(*next_++); }

  uint32_t takeDigit() { return *next_++ - '0'; }

  /// Whether the sign, if there is one, is a minus.
  bool takeSign() { return !take('+') && take('-'); }

  /// Takes the letters of `lowerCase` in either case, if they are all there.
  template <int kSize>
  bool takeWord(const char (&lowerCase)[kSize]) {
    if (end_ - next_ < kSize - 1) return false;
#pragma unroll
    for (int i = 0; i < kSize - 1; ++i) {
      if ((next_[i] | 0x20) != lowerCase[i]) return false;
    }
    next_ += kSize - 1;
    return true;
  }

  /// The digits after a point, in units of which `first` is the first one's. Others are dropped.
  int32_t takeFraction(int32_t first) {
    int32_t value = 0;
    for (int32_t unit = first; seesDigit(); unit /= 10)
      value += static_cast<int32_t>(takeDigit()) * unit;
    return value;
  }

  /// A signed HH[[:]MM[:SS]] in seconds. False if there is none.
  bool takeOffset(int32_t& seconds) {
    if (!sees('+') && !sees('-')) return false;
    const bool isWest = takeSign();
    const int32_t hours = takeNumber(2, 2);
    seconds = hours * 3600;
    const bool hasColons = take(':');
    for (int32_t unit = 60; unit > 0; unit /= 60) {
      Scanner attempt = *this;
      const int32_t count = attempt.takeNumber(2, 2);
      if (count < 0) break;
      *this = attempt;
      seconds += count * unit;
      if (unit == 1 || !hasColons || !take(':')) break;
    }
    if (isWest) seconds = -seconds;
    return hours >= 0;
  }

  /// -1 if there are fewer than `fewest` digits.
  int32_t takeNumber(int32_t fewest, int32_t most) {
    int32_t value = 0;
    int32_t count = 0;
    for (; count < most && seesDigit(); ++count)
      value = value * 10 + static_cast<int32_t>(takeDigit());
    return count < fewest ? -1 : value;
  }

 private:
  const Byte* next_;
  const Byte* end_;
};

}  // namespace kiln::runtime
