#pragma once

#include "QueryEngine/Readers/Parquet/OnDevice/Integers.h"

// Parquet's three encodings of strings. `take` gives the next ones to the first `count` lanes.

namespace kiln::parquet::kernels {

struct Texts {
  PerLane<uint64_t> addresses{};
  PerLane<uint32_t> lengths{};

  const uint8_t* bytesOf(uint32_t lane) const { return asBytes(addresses[lane]); }
  void set(uint32_t lane, const uint8_t* bytes, uint32_t length) {
    addresses.set(lane, reinterpret_cast<uint64_t>(bytes));
    lengths.set(lane, length);
  }
};

/// Each has its length before it.
struct PlainTexts {
  Input in;

  bool failed() const { return in.failed; }
  static uint32_t unread() { return 0; }

  Texts take(uint32_t count) {
    Texts texts;
    for (uint32_t i = 0; i < count; ++i) {
      if (i % 8 == 0) prefetchFrom(in.at + 256, 32);
      const Input text = in.take(halfWordAt(in.take(4).at));
      texts.set(i, text.at, text.left);
    }
    return texts;
  }
};

/// All lengths come first.
class DeltaLengthTexts {
 public:
  explicit DeltaLengthTexts(const Input& in) : lengths_(in), bytes_(lengths_.rest()) {}

  bool failed() const { return lengths_.failed() || bytes_.failed; }
  uint32_t unread() const { return lengths_.unread(); }

  Texts take(uint32_t count) {
    const auto wide = lengths_.take(count);
    const auto lengths =
        perLane([&](uint32_t lane) -> uint32_t { return lane < count ? wide[lane] : 0; });
    const auto ends =
        runningSums(perLane([&](uint32_t lane) -> uint64_t { return lengths[lane]; }));
    const auto first = reinterpret_cast<uint64_t>(bytes_.take(ofLane(ends, kLanes - 1)).at);
    if (failed()) return {};
    return {perLane([&](uint32_t lane) { return first + ends[lane] - lengths[lane]; }), lengths};
  }

 private:
  DeltaReader lengths_;
  Input bytes_;
};

/// Each is a prefix of the one before, and then bytes of its own. They are written out in `room`.
class PrefixedTexts {
 public:
  PrefixedTexts(const Input& in, uint8_t* room, uint32_t roomBytes)
      : prefixes_(in), suffixes_(prefixes_.rest()), room_(room), roomLeft_(roomBytes) {}

  bool failed() const { return failed_ || prefixes_.failed() || suffixes_.failed(); }
  uint32_t unread() const { return prefixes_.unread() | suffixes_.unread(); }

  /// The room that all take, if there are at most `most`.
  uint64_t measure(uint32_t most) {
    uint64_t total = 0;
    while (!failed() && prefixes_.unread() - 1 < most) {
      const uint32_t count = lesser(prefixes_.unread(), kLanes);
      const auto prefixes = prefixes_.take(count);
      const Texts suffixes = suffixes_.take(count);
      total += sumOfLanes([&](uint32_t lane) {
        return lane < count ? (prefixes[lane] & UINT32_MAX) + suffixes.lengths[lane] : 0;
      });
    }
    return total;
  }

  Texts take(uint32_t count) {
    const auto prefixes = prefixes_.take(count);
    const Texts suffixes = suffixes_.take(count);
    Texts texts;
    for (uint32_t i = 0; i < count && !failed(); ++i) {
      const auto shared = static_cast<uint32_t>(ofLane(prefixes, i));
      const uint32_t length = shared + ofLane(suffixes.lengths, i);
      const uint8_t* const own = asBytes(ofLane(suffixes.addresses, i));
      failed_ = shared > lastLength_ || length > roomLeft_;
      if (failed_) break;
      const uint8_t* const last = room_ - lastLength_;
      eachLane([&](uint32_t lane) {
        for (uint32_t k = lane; k < length; k += kLanes)
          room_[k] = k < shared ? last[k] : own[k - shared];
      });
      texts.set(i, room_, length);
      room_ += length;
      roomLeft_ -= length;
      lastLength_ = length;
    }
    return texts;
  }

 private:
  DeltaReader prefixes_;
  DeltaLengthTexts suffixes_;
  uint8_t* room_;
  uint32_t roomLeft_;
  uint32_t lastLength_ = 0;
  bool failed_ = false;
};

}  // namespace kiln::parquet::kernels
