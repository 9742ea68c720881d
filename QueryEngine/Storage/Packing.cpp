#include "QueryEngine/Storage/Packing.h"

#include <atomic>
#include <numeric>

namespace kiln {
namespace {

template <typename Stored>
void packAs(const uint64_t* __restrict values, size_t count, uint64_t base, uint64_t step,
            Stored* __restrict to) {
  if (step == 1) {
    for (size_t i = 0; i < count; ++i) to[i] = static_cast<Stored>(values[i] - base);
    return;
  }
  const ExactDivisor divisor(step);
  for (size_t i = 0; i < count; ++i) {
    to[i] = static_cast<Stored>(divisor.divide(values[i] - base));
  }
}

template <typename Stored>
void unpackAs(const Stored* __restrict from, size_t count, uint64_t base, uint64_t step,
              uint64_t* __restrict values) {
  if (step == 1) {
    for (size_t i = 0; i < count; ++i) values[i] = base + from[i];
  } else {
    for (size_t i = 0; i < count; ++i) values[i] = base + step * from[i];
  }
}

}  // namespace

void pack(std::span<const uint64_t> values, uint64_t base, uint64_t step, int width, void* to) {
  visitWidth(width, [&]<typename Stored>(Stored) {
    vectorized([&] { packAs(values.data(), values.size(), base, step, static_cast<Stored*>(to)); });
  });
}

void unpack(const void* from, int width, uint64_t base, uint64_t step, std::span<uint64_t> values) {
  visitWidth(width, [&]<typename Stored>(Stored) {
    const auto* stored = static_cast<const Stored*>(from);
    vectorized([&] { unpackAs(stored, values.size(), base, step, values.data()); });
  });
}

uint64_t commonDivisor(std::span<const uint64_t> values, uint64_t base) {
  auto next = std::ranges::find_if(values, [base](uint64_t value) { return value != base; });
  uint64_t common = 0;
  while (next != values.end()) {
    common = std::gcd(common, *next - base);
    if (common == 1) break;
    const ExactDivisor divisor(common);
    next = std::find_if(next, values.end(),
                        [=](uint64_t value) { return !divisor.divides(value - base); });
  }
  return common;
}

uint64_t loadBits(const void* bitmap, uint64_t first, unsigned count) {
  const uint8_t* bytes = static_cast<const uint8_t*>(bitmap) + first / 8;
  const unsigned skip = first % 8;
  const unsigned size = (skip + count + 7) / 8;
  uint64_t word = 0;
  if (size >= 8) {
    word = loadAt<uint64_t>(bytes);
  } else {
    std::memcpy(&word, bytes, size);
  }
  word >>= skip;
  if (size == 9) word |= uint64_t{bytes[8]} << (64 - skip);
  return word & (UINT64_MAX >> (64 - count));
}

void orBits(uint64_t* to, uint64_t toBit, const void* from, uint64_t fromBit, uint64_t count) {
  for (uint64_t done = 0; done < count;) {
    const unsigned skip = (toBit + done) % 64;
    const auto size = static_cast<unsigned>(std::min<uint64_t>(64 - skip, count - done));
    const uint64_t bits =
        from != nullptr ? loadBits(from, fromBit + done, size) : UINT64_MAX >> (64 - size);
    uint64_t& word = to[(toBit + done) / 64];
    if (size == 64) {
      word |= bits;
    } else {
      std::atomic_ref(word).fetch_or(bits << skip, std::memory_order_relaxed);
    }
    done += size;
  }
}

}  // namespace kiln
