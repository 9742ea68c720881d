#pragma once

#include "QueryEngine/Readers/Parquet/Format.h"
#include "QueryEngine/Readers/Parquet/OnDevice/Input.h"

// Parquet's two encodings of integers. `take` gives the next values to the first `count` lanes.

namespace kiln::parquet::kernels {

/// The mix of repeated and bit-packed runs.
class RunReader {
 public:
  RunReader(const Input& in, uint32_t bits) : in_(in), bits_(bits) { in_.require(bits <= 32); }

  bool failed() const { return in_.failed; }

  PerLane<uint32_t> take(uint32_t count) {
    PerLane<uint32_t> values{};
    for (uint32_t done = 0; done < count && !failed();) {
      if (left_ == 0) startRun();
      const uint32_t taken = lesser(left_, count - done);
      const uint32_t first = bit_;
      bit_ += taken * width_;
      if (!in_.require(bit_ <= 8 * packed_.left)) break;
      values = perLane([&](uint32_t lane) -> uint32_t {
        if (lane - done >= taken) return values[lane];
        if (width_ == 0) return repeated_;
        return bitsAt(packed_.at, first + (lane - done) * width_) & lowBits(width_);
      });
      left_ -= taken;
      done += taken;
    }
    return values;
  }

 private:
  void startRun() {
    const uint64_t header = in_.varint();
    const bool isPacked = header % 2 == 1;
    const auto length = static_cast<uint32_t>(lesser<uint64_t>(header / 2, kMostPageRows));
    left_ = isPacked ? 8 * length : length;
    width_ = isPacked ? bits_ : 0;
    bit_ = 0;
    repeated_ = isPacked ? 0 : in_.number((bits_ + 7) / 8);
    // The last run may be padded, or may end with its last value.
    packed_ = in_.take(lesser(length * width_, in_.left));
  }

  Input in_;
  uint32_t bits_;
  uint32_t left_ = 0;  ///< Of the run, as are those below.
  uint32_t width_ = 0;
  uint32_t repeated_ = 0;
  Input packed_;
  uint32_t bit_ = 0;
};

/// DELTA_BINARY_PACKED. Sums wrap, as the format says.
class DeltaReader {
 public:
  explicit DeltaReader(const Input& in) : in_(in) {
    const uint64_t blockValues = in_.varint();
    const uint64_t miniblocks = in_.varint();
    if (!in_.require(blockValues <= UINT32_MAX && miniblocks - 1 < blockValues)) return;
    miniblocks_ = static_cast<uint32_t>(miniblocks);
    miniblockValues_ = static_cast<uint32_t>(blockValues) / miniblocks_;
    const uint64_t count = in_.varint();
    least_ = fromZigzag(in_.varint());  // The first value is a miniblock of its own.
    if (!in_.require(miniblockValues_ % 8 == 0 && count <= UINT32_MAX)) return;
    unread_ = static_cast<uint32_t>(count);
    left_ = lesser(unread_, 1U);
  }

  bool failed() const { return in_.failed; }
  uint32_t unread() const { return unread_; }

  PerLane<uint64_t> take(uint32_t count) {
    PerLane<uint64_t> deltas{};
    deltas.set(0, last_);
    in_.require(count <= unread_);
    for (uint32_t done = 0; done < count && !failed() && (left_ > 0 || startMiniblock());) {
      const uint32_t taken = lesser(left_, count - done);
      deltas = perLane([&](uint32_t lane) {
        if (lane - done >= taken) return deltas[lane];
        return deltas[lane] + least_ + packedAt(bit_ + uint64_t{lane - done} * width_);
      });
      bit_ += uint64_t{taken} * width_;
      left_ -= taken;
      unread_ -= taken;
      done += taken;
    }
    const auto values = runningSums(deltas);
    last_ = ofLane(values, kLanes - 1);
    return values;
  }

  /// What follows the last value.
  Input rest() const {
    DeltaReader end = *this;
    do {
      end.unread_ -= end.left_;
    } while (end.unread_ > 0 && end.startMiniblock());
    return end.in_;
  }

 private:
  uint64_t packedAt(uint64_t bit) const {
    if (width_ == 0) return 0;
    const uint8_t* const first = packed_ + bit / 8;
    uint64_t bits = wordAt(first) >> bit % 8;
    if (width_ > 56) bits |= uint64_t{first[8]} << 1 << (63 - bit % 8);
    return bits & UINT64_MAX >> (64 - width_);
  }

  bool startMiniblock() {
    if (widths_.left == 0) {
      least_ = fromZigzag(in_.varint());
      widths_ = in_.take(miniblocks_);
    }
    width_ = widths_.byte();
    left_ = lesser(miniblockValues_, unread_);
    bit_ = 0;
    // A miniblock is padded to its full length, though not by every writer at a page's end.
    const auto padded = lesser<uint64_t>(uint64_t{miniblockValues_} * width_ / 8, in_.left);
    packed_ = in_.take(greater(padded, (uint64_t{left_} * width_ + 7) / 8)).at;
    return in_.require(width_ <= 64);
  }

  Input in_;
  uint32_t miniblocks_ = 0;
  uint32_t miniblockValues_ = 0;
  uint32_t unread_ = 0;
  uint64_t last_ = 0;
  Input widths_;  ///< Of the block, as is the next.
  uint64_t least_ = 0;
  uint32_t left_ = 0;  ///< Of the miniblock, as are those below.
  uint32_t width_ = 0;
  const uint8_t* packed_ = nullptr;
  uint64_t bit_ = 0;
};

}  // namespace kiln::parquet::kernels
