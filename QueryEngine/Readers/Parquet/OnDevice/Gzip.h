#pragma once

#include "QueryEngine/Readers/Parquet/OnDevice/Checksum.h"
#include "QueryEngine/Readers/Parquet/OnDevice/Output.h"

// One gzip stream (RFC 1952) of DEFLATE blocks (RFC 1951).

namespace kiln::parquet::kernels {

/// A canonical prefix code. Lane n knows the codes of n bits, so all lengths are tried at once.
class PrefixCode {
 public:
  static constexpr uint32_t kNone = UINT16_MAX;

  /// @param symbols  Room for `count`, which it sorts by their codes.
  PrefixCode(const uint8_t* lengths, uint32_t count, uint16_t* symbols) : symbols_(symbols) {
    counts_ = perLane([&](uint32_t lane) {
      uint32_t found = 0;
      for (uint32_t i = 0; i < count && lane > 0; ++i) found += lengths[i] == lane ? 1 : 0;
      return found;
    });
    const auto ends = runningSums(counts_);
    starts_ = perLane([&](uint32_t lane) { return ends[lane] - counts_[lane]; });
    for (uint32_t bits = 1, code = 0; bits <= 15; ++bits) {
      firstCodes_.set(bits, code);
      code = 2 * (code + ofLane(counts_, bits));
    }
    eachLane([&](uint32_t lane) {
      for (uint32_t i = 0, next = starts_[lane]; next < ends[lane]; ++i) {
        if (lengths[i] == lane) symbols[next++] = i;
      }
    });
  }

  uint32_t take(ForwardBits& in) const {
    const uint32_t bits = __builtin_bitreverse32(in.peek());
    const auto rankOf = [&](uint32_t lane) {
      return (bits >> 1 >> (31 - lane)) - firstCodes_[lane];
    };
    const uint32_t fitting =
        lanesWhere([&](uint32_t lane) { return rankOf(lane) < counts_[lane]; });
    if (fitting == 0 || in.isPastEnd()) return kNone;
    const uint32_t length = __builtin_ctz(fitting);
    in.position += length;
    return symbols_[ofLane(perLane([&](uint32_t lane) { return starts_[lane] + rankOf(lane); }),
                           length)];
  }

 private:
  const uint16_t* symbols_;
  PerLane<uint32_t> counts_{};
  PerLane<uint32_t> starts_{};
  PerLane<uint32_t> firstCodes_{};
};

struct Gzip {
  static constexpr uint32_t kLetters = 288;
  static constexpr uint32_t kDistances = 32;

  uint8_t lengths[kLetters + kDistances];
  uint16_t symbols[kLetters + kDistances];
  Checksum checksum;

  bool decompress(Input in, Output& out) {
    constexpr uint32_t kPlainHeader = 0x00088B1F;  // With no name, comment or other extra.
    if (in.number(4) != kPlainHeader) return false;
    in.take(6);
    ForwardBits bits{in};
    for (bool isLast = false; !isLast;) {
      isLast = bits.take(1) != 0;
      if (bits.isPastEnd() || !takeBlock(bits, out)) return false;
    }
    in = bits.rest();
    return in.number(4) == checksum.of(out.bytes, out.written) && in.number(4) == out.size &&
           !in.failed && in.left == 0;
  }

 private:
  bool takeBlock(ForwardBits& in, Output& out) {
    const uint32_t kind = in.take(2);
    if (kind == 0) {
      Input stored = in.rest();
      const uint32_t length = stored.number(2);
      const bool isWhole = stored.number(2) == (length ^ 0xFFFF) && out.append(stored.take(length));
      in = {stored};
      return isWhole;
    }
    uint32_t letters = kLetters;
    uint32_t distances = kDistances;
    if (kind == 1) {
      eachLane([&](uint32_t lane) {
        for (uint32_t i = lane; i < kLetters + kDistances; i += kLanes) {
          lengths[i] = i < 144 ? 8 : i < 256 ? 9 : i < 280 ? 7 : i < kLetters ? 8 : 5;
        }
      });
    } else {
      letters = in.take(5) + 257;
      distances = in.take(5) + 1;
      if (kind == 3 || !takeLengths(in, letters + distances)) return false;
    }
    return takeSteps(in, PrefixCode(lengths, letters, symbols),
                     PrefixCode(lengths + letters, distances, symbols + letters), out);
  }

  bool takeLengths(ForwardBits& in, uint32_t count) {
    static constexpr uint8_t kOrder[]{16, 17, 18, 0, 8,  7, 9,  6, 10, 5,
                                      11, 4,  12, 3, 13, 2, 14, 1, 15};
    const uint32_t given = in.take(4) + 4;
    eachLane([&](uint32_t lane) {
      ForwardBits own{in.bytes, in.position + 3 * lane};
      if (lane < sizeof kOrder) lengths[kOrder[lane]] = lane < given ? own.take(3) : 0;
    });
    in.position += 3 * given;
    const PrefixCode code(lengths, sizeof kOrder, symbols);
    for (uint32_t done = 0, last = 0; done < count;) {
      const uint32_t symbol = code.take(in);
      const uint32_t times = symbol < 16   ? 1
                             : symbol < 18 ? 3 + in.take(symbol - 14)
                                           : 11 + in.take(7);
      if (symbol == PrefixCode::kNone || times > count - done) return false;
      if (symbol != 16) last = symbol < 16 ? symbol : 0;
      eachLane([&](uint32_t lane) {
        for (uint32_t i = lane; i < times; i += kLanes) lengths[done + i] = last;
      });
      done += times;
    }
    return true;
  }

  /// Letters go straight to their place, and are then their own literal.
  static bool takeSteps(ForwardBits& in, const PrefixCode& letters, const PrefixCode& distances,
                        Output& out) {
    constexpr uint32_t kEndOfBlock = 256;
    // Past the first few, each 2^`fine` symbols have one more extra bit.
    const auto valueOf = [&](uint32_t symbol, uint32_t fine) {
      if (symbol >> fine == 0) return symbol;
      const uint32_t extra = (symbol >> fine) - 1;
      return ((symbol - (extra << fine)) << extra) + in.take(extra);
    };
    Steps steps(out, out.bytes);
    for (;;) {
      const uint32_t first = steps.position();
      uint32_t end = first;
      uint32_t symbol = letters.take(in);
      for (; symbol < kEndOfBlock; symbol = letters.take(in), ++end) {
        if (end >= out.size) return false;
        eachLane([&](uint32_t lane) {
          if (lane == 0) out.bytes[end] = symbol;
        });
      }
      if (symbol > 285 || first > out.size || !steps.literal({out.bytes + first, end - first}))
        return false;
      if (symbol == kEndOfBlock) return steps.flush();
      const uint32_t length = symbol == 285 ? 258 : valueOf(symbol - 257, 2) + 3;
      symbol = distances.take(in);
      if (symbol > 29 || !steps.repeat(length, valueOf(symbol, 1) + 1)) return false;
    }
  }
};

}  // namespace kiln::parquet::kernels
