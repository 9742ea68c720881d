#pragma once

#include <cstdint>
#include <initializer_list>
#include <iterator>

namespace kiln::differential {

/// SplitMix64. Unlike the standard distributions, it draws the same on every platform.
class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) {}

  /// A generator of its own for each `number`.
  Random branch(uint64_t number) const { return Random(Random(state_ ^ ~number << 32).next()); }

  uint64_t below(uint64_t end) { return next() % end; }
  int between(int first, int last) { return first + static_cast<int>(below(last - first + 1)); }
  bool percent(int chance) { return between(0, 99) < chance; }

  template <typename Items>
  const auto& pick(const Items& items) {
    return std::data(items)[below(std::size(items))];
  }
  template <typename Item>
  Item pick(std::initializer_list<Item> items) {
    return items.begin()[below(items.size())];
  }

 private:
  uint64_t next() {
    uint64_t bits = state_ += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
  }

  uint64_t state_;
};

}  // namespace kiln::differential
