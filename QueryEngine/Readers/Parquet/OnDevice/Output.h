#pragma once

#include "QueryEngine/Readers/Parquet/OnDevice/Input.h"

// What the four codecs have in common: their output is literal bytes and repeats of earlier output.
// A step is a length and a source: how far back the repeat starts, or `kLiteral` and an offset.

namespace kiln::parquet::kernels {

inline constexpr uint32_t kLiteral = 1U << 31;

struct Output {
  uint8_t* bytes;
  uint32_t size;
  uint32_t written = 0;

  /// Takes a step from each lane. No length exceeds 2^26.
  /// @tparam Groups  Of 32 bytes, whose loads are to wait together.
  template <uint32_t Groups = 4>
  bool append(const PerLane<uint32_t>& lengths, const PerLane<uint32_t>& sources,
              const uint8_t* literals) {
    const auto ends = runningSums(lengths);
    const uint32_t total = ofLane(ends, kLanes - 1);
    const auto startOf = [&](uint32_t lane) { return written + ends[lane] - lengths[lane]; };
    const auto isOutside = [&](uint32_t lane) {
      return lengths[lane] > 0 && sources[lane] < kLiteral && sources[lane] - 1 >= startOf(lane);
    };
    if (total > size - written || lanesWhere(isOutside) != 0) return false;

    const auto shifts = perLane([&](uint32_t lane) {
      return sources[lane] < kLiteral ? -sources[lane] : sources[lane] - startOf(lane);
    });
    for (uint32_t done = 0; done < total; done += Groups * kLanes) {
      // A byte is `kLiteral` and its value, or else the position among these of one that it
      // repeats.
      PerLane<uint32_t> cells[Groups];
      const uint32_t first = written + done;
      KILN_UNROLL()
      for (uint32_t group = 0; group < Groups; ++group) {
        const auto positionOf = [&](uint32_t lane) { return done + group * kLanes + lane; };
        const auto owners = ownersOf(positionOf, ends);
        const auto shift = shuffle(shifts, [&](uint32_t lane) { return owners[lane]; });
        cells[group] = perLane([&](uint32_t lane) {
          const uint32_t from = written + positionOf(lane) + shift[lane];
          if (positionOf(lane) >= total) return kLiteral;
          if (from - first < Groups * kLanes) return from - first;
          return kLiteral | (from < kLiteral ? bytes : literals)[from & ~kLiteral];
        });
      }
      KILN_UNROLL()
      for (uint32_t group = 0; group < Groups; ++group) resolve(cells, group);
      eachLane([&](uint32_t lane) {
        KILN_UNROLL()
        for (uint32_t group = 0; group < Groups; ++group) {
          const uint32_t position = group * kLanes + lane;
          if (done + position < total)
            bytes[first + position] = static_cast<uint8_t>(cells[group][lane]);
        }
      });
    }
    written += total;
    return true;
  }

  /// For a long literal.
  bool append(const Input& literal) {
    if (literal.failed || literal.left > size - written) return false;
    copyBytes(bytes + written, literal.at, literal.left);
    written += literal.left;
    return true;
  }

 private:
  /// A byte that repeats another takes over its cell, until all have values.
  static void resolve(PerLane<uint32_t>* cells, uint32_t group) {
    PerLane<uint32_t>& own = cells[group];
    const auto takeFrom = [&](uint32_t other) {
      const auto theirs = shuffle(cells[other], [&](uint32_t lane) { return own[lane]; });
      own = perLane(
          [&](uint32_t lane) { return own[lane] / kLanes == other ? theirs[lane] : own[lane]; });
    };
    KILN_UNROLL()
    for (uint32_t earlier = 0; earlier < group; ++earlier) takeFrom(earlier);
    while (lanesWhere([&](uint32_t lane) { return own[lane] < kLiteral; }) != 0) takeFrom(group);
  }
};

/// Gathers steps that are found one by one, until each lane has one.
class Steps {
 public:
  Steps(Output& output, const uint8_t* literals)
      : output_(output), literals_(literals), position_(output.written) {}

  /// Of the next step's output.
  uint32_t position() const { return position_; }

  bool literal(const Input& bytes) {
    constexpr uint32_t kLongBytes = 256;
    if (bytes.failed) return false;
    if (bytes.left < kLongBytes) return add(bytes.left, kLiteral | (bytes.at - literals_));
    position_ += bytes.left;
    return flush() && output_.append(bytes);
  }

  bool repeat(uint32_t length, uint32_t distance) {
    return length <= kMostPageBytes / 2 && add(length, lesser(distance, kLiteral - 1));
  }

  bool flush() {
    const bool fits = output_.append(lengths_, sources_, literals_);
    lengths_ = {};
    count_ = 0;
    return fits;
  }

 private:
  bool add(uint32_t length, uint32_t source) {
    lengths_.set(count_, length);
    sources_.set(count_, source);
    position_ += length;
    count_ += length > 0 ? 1 : 0;
    return count_ < kLanes || flush();
  }

  Output& output_;
  const uint8_t* literals_;
  uint32_t position_;
  uint32_t count_ = 0;
  PerLane<uint32_t> lengths_{};
  PerLane<uint32_t> sources_{};
};

}  // namespace kiln::parquet::kernels
