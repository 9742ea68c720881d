#pragma once

#include "QueryEngine/Readers/Parquet/OnDevice/Output.h"
#include "QueryEngine/Readers/Parquet/OnDevice/ZstdEntropy.h"

// One frame of Zstandard (RFC 8878), with no dictionary and no checksum.

namespace kiln::parquet::kernels {

/// For each code of a length: its least value, and in the low byte the bits that are added to that.
template <uint32_t Codes>
struct LengthCodes {
  uint32_t all[Codes];

  template <uint32_t Wide>
  constexpr LengthCodes(uint32_t least, const uint8_t (&lastBits)[Wide]) : all() {
    for (uint32_t code = 0; code < Codes; ++code) {
      const uint32_t bits = code < Codes - Wide ? 0 : lastBits[code - (Codes - Wide)];
      all[code] = least << 8 | bits;
      least += 1U << bits;
    }
  }
  uint32_t bitsOf(uint32_t code) const { return all[code] & 0xFF; }
  uint32_t take(uint32_t code, BackwardBits& in) const {
    return (all[code] >> 8) + in.take(bitsOf(code));
  }
};

inline constexpr LengthCodes<36> kLiteralLengths(0, {1, 1, 1, 1,  2,  2,  3,  3,  4,  6,
                                                     7, 8, 9, 10, 11, 12, 13, 14, 15, 16});
inline constexpr LengthCodes<53> kMatchLengths(3, {1, 1, 1, 1,  2,  2,  3,  3,  4,  4, 5,
                                                   7, 8, 9, 10, 11, 12, 13, 14, 15, 16});

/// The three latest distances, which the offsets 1 to 3 stand for.
class LatestDistances {
 public:
  /// Of the offsets of the first `count` lanes. Each lane writes its three in terms of those before
  /// it, and those are filled in by doubling.
  template <typename HasLiterals>
  PerLane<uint32_t> take(const PerLane<uint32_t>& offsets, const HasLiterals& hasLiterals,
                         uint32_t count) {
    const auto ageOf = [&](uint32_t lane) {
      return lane >= count       ? 0
             : offsets[lane] > 3 ? 4
                                 : offsets[lane] - (hasLiterals(lane) ? 1 : 0);
    };
    PerLane<uint32_t> own[]{
        perLane([&](uint32_t lane) {
          const uint32_t age = ageOf(lane);
          return age < 3    ? earlier(age)
                 : age == 3 ? earlier(0) - 1
                            : lesser(offsets[lane] - 3, kMostPageBytes);
        }),
        perLane([&](uint32_t lane) { return earlier(ageOf(lane) == 0 ? 1 : 0); }),
        perLane([&](uint32_t lane) { return earlier(ageOf(lane) <= 1 ? 2 : 1); })};
    KILN_UNROLL()
    for (uint32_t step = 1; step < kLanes; step *= 2) {
      const auto back = [&](uint32_t lane) { return lane - step; };
      const PerLane<uint32_t> before[]{shuffle(own[0], back), shuffle(own[1], back),
                                       shuffle(own[2], back)};
      for (PerLane<uint32_t>& each : own) {
        each = perLane([&](uint32_t lane) {
          return lane < step
                     ? each[lane]
                     : filledIn(each[lane], before[0][lane], before[1][lane], before[2][lane]);
        });
      }
    }
    for (PerLane<uint32_t>& each : own) {
      each =
          perLane([&](uint32_t lane) { return filledIn(each[lane], all_[0], all_[1], all_[2]); });
    }
    for (uint32_t age = 0; age < 3; ++age) all_[age] = ofLane(own[age], kLanes - 1);
    return own[0];
  }

 private:
  static constexpr uint32_t kAgeShift = 29;

  /// Stands for that one, less what is subtracted from it.
  static constexpr uint32_t earlier(uint32_t age) { return (age + 1) << kAgeShift | 0xFF; }
  static uint32_t filledIn(uint32_t distance, uint32_t first, uint32_t second, uint32_t third) {
    const uint32_t tag = distance >> kAgeShift;
    return tag == 0 ? distance
                    : (tag == 1   ? first
                       : tag == 2 ? second
                                  : third) -
                          (~distance & 0xFF);
  }

  uint32_t all_[3]{1, 4, 8};
};

struct ZstdTables {
  HuffmanTable huffman;
  StateTable<9, 36> literalLengths;
  StateTable<8, 32> offsets;
  StateTable<9, 53> matchLengths;
};

class ZstdFrame {
 public:
  ZstdFrame(ZstdTables& tables, Output& out) : tables_(tables), out_(out) {}

  bool decompress(Input in) {
    if (in.number(4) != 0xFD2FB528) return false;
    const uint32_t flags = in.byte();
    const bool isOneSegment = (flags & 0x20) != 0;
    const uint32_t sizeBytes = flags >= 0x40 ? 1U << (flags >> 6) : isOneSegment ? 1 : 0;
    if ((flags & 0x0F) != 0 || sizeBytes == 8) return false;
    in.take(isOneSegment ? 0 : 1);
    if (sizeBytes > 0 && in.number(sizeBytes) + (sizeBytes == 2 ? 256 : 0) != out_.size)
      return false;
    for (bool isLast = false; !isLast;) {
      const uint32_t header = in.number(3);
      const uint32_t kind = header >> 1 & 3;
      const uint32_t size = header >> 3;
      isLast = header % 2 == 1;
      const Input block = in.take(kind == 1 ? 1 : size);
      if (block.failed || kind == 3 || size > kMostBlockBytes) return false;
      if (!(kind == 2 ? takeBlock(block)
                      : out_.append(kind == 0 ? block : repeated(*block.at, size)))) {
        return false;
      }
    }
    return in.left == 0;
  }

 private:
  static constexpr uint32_t kMostBlockBytes = 128 << 10;

  /// Literals wait at the end of the output, which reaches each only when it has been used.
  uint8_t* roomFor(uint32_t count) const {
    return count <= out_.size - out_.written ? out_.bytes + out_.size - count : nullptr;
  }

  Input repeated(uint8_t byte, uint32_t count) const {
    uint8_t* const room = roomFor(count);
    eachLane([&](uint32_t lane) {
      for (uint32_t i = lane; room != nullptr && i < count; i += kLanes) room[i] = byte;
    });
    return {room, count, room == nullptr};
  }

  Input takeLiterals(Input& in) {
    const uint32_t kind = *in.at & 3;
    const uint32_t form = *in.at >> 2 & 3;
    if (kind < 2) {
      const uint32_t count = form % 2 == 0 ? in.byte() >> 3 : in.number(form == 1 ? 2 : 3) >> 4;
      return kind == 0 ? in.take(count) : repeated(in.byte(), count);
    }
    const uint32_t bits = form < 2 ? 10 : 4 * form + 6;
    const uint64_t sizes = in.number((bits + 2) / 4) >> 4;
    const uint32_t count = sizes & lowBits(bits);
    Input body = in.take(sizes >> bits);
    if (kind == 2) {
      const uint32_t described = oneLane([&] { return tables_.huffman.read(body); });
      hasHuffman_ = described > 0;
      body.take(described);
    }
    uint8_t* const room = roomFor(count);
    const bool isWhole =
        hasHuffman_ && room != nullptr && decodeStreams(body, form == 0 ? 1 : 4, room, count);
    return {room, count, !isWhole};
  }

  bool decodeStreams(Input body, uint32_t streams, uint8_t* to, uint32_t count) const {
    const uint64_t sizes = body.number(2 * (streams - 1));
    const uint32_t share = (count + streams - 1) / streams;
    if (share * (streams - 1) > count) return false;
    meet();
    const uint32_t failed = lanesWhere([&](uint32_t lane) {
      if (lane >= streams) return false;
      Input stream = body;
      for (uint32_t i = 0; i < lane; ++i) stream.take(sizes >> 16 * i & 0xFFFF);
      if (lane + 1 < streams) stream = stream.take(sizes >> 16 * lane & 0xFFFF);
      return !tables_.huffman.decode(stream, to + lane * share,
                                     lesser(share, count - lane * share));
    });
    meet();
    return failed == 0;
  }

  /// @param usual  The shares of the table that the format gives, with 2^`usualLog` states.
  template <uint32_t MostLog, uint32_t Symbols, uint32_t Usual, typename ExtraBits>
  bool takeTable(Input& in, uint32_t mode, StateTable<MostLog, Symbols>& table,
                 const int16_t (&usual)[Usual], uint32_t usualLog,
                 const ExtraBits& extraBitsOf) const {
    if (mode == 3) return hasStates_;
    const uint32_t only = mode == 1 ? in.byte() : 0;
    const uint32_t described = oneLane([&] {
      if (mode == 2) return table.read(in);
      table.log = mode == 0 ? usualLog : 0;
      table.states[0] = {0, 0, only, 0};
      for (uint32_t i = 0; i < Usual; ++i) table.shares[i] = usual[i];
      if (mode == 0) table.build(Usual);
      return 0U;
    });
    in.take(described);
    if (!in.require(mode == 2 ? described > 0 : only < Symbols)) return false;
    eachLane([&](uint32_t lane) {
      for (uint32_t i = lane; i < 1U << table.log; i += kLanes)
        table.states[i].extraBits = extraBitsOf(table.states[i].symbol);
    });
    return true;
  }

  bool takeTables(Input& in) {
    static constexpr int16_t kLiterals[]{4, 3, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 1, 1,  1,  2,  2,
                                         2, 2, 2, 2, 2, 2, 2, 3, 2, 1, 1, 1, 1, 1, -1, -1, -1, -1};
    static constexpr int16_t kOffsets[]{1, 1, 1, 1, 1, 1, 2, 2, 2, 1,  1,  1,  1,  1, 1,
                                        1, 1, 1, 1, 1, 1, 1, 1, 1, -1, -1, -1, -1, -1};
    static constexpr int16_t kMatches[]{1, 4, 3, 2, 2, 2, 2, 2, 2, 1, 1,  1,  1,  1,  1,  1,  1, 1,
                                        1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1,  1,  1,  1,  1,  1,  1, 1,
                                        1, 1, 1, 1, 1, 1, 1, 1, 1, 1, -1, -1, -1, -1, -1, -1, -1};
    const uint32_t modes = in.byte();
    hasStates_ = modes % 4 == 0 &&
                 takeTable(in, modes >> 6, tables_.literalLengths, kLiterals, 6,
                           [](uint32_t code) { return kLiteralLengths.bitsOf(code); }) &&
                 takeTable(in, modes >> 4 & 3, tables_.offsets, kOffsets, 5,
                           [](uint32_t code) { return code; }) &&
                 takeTable(in, modes >> 2 & 3, tables_.matchLengths, kMatches, 6,
                           [](uint32_t code) { return kMatchLengths.bitsOf(code); });
    return hasStates_;
  }

  /// Only the states follow one from another. Each lane then reads the values of one sequence.
  bool takeSequences(BackwardBits in, uint32_t left, Input& literals) {
    in.refill();
    auto literal = tables_.literalLengths.first(in);
    auto offset = tables_.offsets.first(in);
    auto match = tables_.matchLengths.first(in);
    for (int32_t end = 0; left > 0;) {
      const uint32_t count = lesser(left, kLanes);
      PerLane<int32_t> starts{};
      PerLane<uint32_t> symbols{};
      perLane([&](uint32_t lane) { return in.prefetchBefore(64 + 8 * lane), true; });
      for (uint32_t i = 0; i < count; ++i) {
        starts.set(i, in.left());
        symbols.set(i, literal.symbol | match.symbol << 8 | offset.symbol << 16);
        end = in.left() -
              static_cast<int32_t>(literal.extraBits + match.extraBits + offset.extraBits);
        const uint32_t bits = in.takeAt(end, literal.bits + match.bits + offset.bits);
        const auto next = [&](auto state, uint32_t shift) {
          return state.next + (bits >> shift & ~(~0U << state.bits));
        };
        literal = tables_.literalLengths.states[next(literal, match.bits + offset.bits)];
        match = tables_.matchLengths.states[next(match, offset.bits)];
        offset = tables_.offsets.states[next(offset, 0)];
      }
      left -= count;
      if ((left == 0 && end != 0) || !appendSequences(in, starts, symbols, count, literals))
        return false;
    }
    return true;
  }

  bool appendSequences(const BackwardBits& in, const PerLane<int32_t>& starts,
                       const PerLane<uint32_t>& symbols, uint32_t count, Input& literals) {
    struct Sequence {
      uint32_t offset = 0;
      uint32_t match = 0;
      uint32_t literals = 0;
    };
    const auto sequences = perLane([&](uint32_t lane) {
      Sequence read;
      if (lane >= count) return read;
      BackwardBits own = in;
      own.seek(starts[lane]);
      own.refill();
      read.offset = (1U << (symbols[lane] >> 16)) + own.take(symbols[lane] >> 16);
      read.match = kMatchLengths.take(symbols[lane] >> 8 & 0xFF, own);
      own.refill();
      read.literals = kLiteralLengths.take(symbols[lane] & 0xFF, own);
      return read;
    });
    const auto matches = perLane([&](uint32_t lane) { return sequences[lane].match; });
    const auto lengths = perLane([&](uint32_t lane) { return sequences[lane].literals; });
    const auto distances = latest_.take(
        perLane([&](uint32_t lane) { return sequences[lane].offset; }),
        [&](uint32_t lane) { return lengths[lane] > 0; }, count);
    const auto ends = runningSums(lengths);
    const Input taken = literals.take(ofLane(ends, kLanes - 1));
    for (uint32_t first = 0; first < count && !taken.failed; first += kLanes / 2) {
      const auto own = [&](uint32_t lane) { return first + lane / 2; };
      const auto length = shuffle(lengths, own);
      const auto end = shuffle(ends, own);
      const auto match = shuffle(matches, own);
      const auto distance = shuffle(distances, own);
      const auto sources = perLane([&](uint32_t lane) {
        return lane % 2 == 0 ? kLiteral | (end[lane] - length[lane])
                             : lesser(distance[lane], kLiteral - 1);
      });
      const auto steps =
          perLane([&](uint32_t lane) { return lane % 2 == 0 ? length[lane] : match[lane]; });
      if (!out_.append(steps, sources, taken.at)) return false;
    }
    return !taken.failed;
  }

  bool takeBlock(Input in) {
    Input literals = takeLiterals(in);
    uint32_t count = in.byte();
    if (count >= 128)
      count = count == 255 ? in.number(2) + 0x7F00 : ((count - 128) << 8) + in.byte();
    if (literals.failed || in.failed) return false;
    const bool isWhole = count == 0
                             ? in.left == 0
                             : takeTables(in) && takeSequences(BackwardBits(in), count, literals);
    return isWhole && out_.append(literals);
  }

  ZstdTables& tables_;
  Output& out_;
  bool hasHuffman_ = false;
  bool hasStates_ = false;
  LatestDistances latest_;
};

}  // namespace kiln::parquet::kernels
