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

  /// Takes a step from each lane, with a lane for each byte of output. No length exceeds 2^26.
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
    for (uint32_t done = 0; done < total; done += kLanes) {
      const uint32_t first = written + done;
      const auto owners = ownersOf(done, ends);
      const auto shift = shuffle(shifts, [&](uint32_t lane) { return owners[lane]; });
      auto from = perLane([&](uint32_t lane) {
        return done + lane < total ? first + lane + shift[lane] : kLiteral;
      });
      // A byte that repeats one of these 32 takes over that one's source.
      const auto isPending = [&](uint32_t lane) { return from[lane] - first < kLanes; };
      while (lanesWhere(isPending) != 0) {
        const auto theirs = shuffle(from, [&](uint32_t lane) { return from[lane] - first; });
        from = perLane([&](uint32_t lane) { return isPending(lane) ? theirs[lane] : from[lane]; });
      }
      const auto values = perLane([&](uint32_t lane) {
        return (from[lane] < kLiteral ? bytes : literals)[from[lane] & ~kLiteral];
      });
      eachLane([&](uint32_t lane) {
        if (done + lane < total) bytes[first + lane] = values[lane];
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
