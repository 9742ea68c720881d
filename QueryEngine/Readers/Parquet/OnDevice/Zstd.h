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
  uint32_t take(uint32_t code, BackwardBits& in) const {
    return (all[code] >> 8) + in.take(all[code] & 0xFF);
  }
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
  template <uint32_t MostLog, uint32_t Symbols, uint32_t Usual>
  bool takeTable(Input& in, uint32_t mode, StateTable<MostLog, Symbols>& table,
                 const int8_t (&usual)[Usual], uint32_t usualLog) const {
    if (mode == 3) return hasStates_;
    const uint32_t only = mode == 1 ? in.byte() : 0;
    const uint32_t described = oneLane([&] {
      if (mode == 2) return table.read(in);
      table.log = mode == 0 ? usualLog : 0;
      table.states[0] = {0, 0, static_cast<uint8_t>(only)};
      for (uint32_t i = 0; i < Usual; ++i) table.shares[i] = usual[i];
      if (mode == 0) table.build(Usual);
      return 0U;
    });
    in.take(described);
    return in.require(mode == 2 ? described > 0 : only < Symbols);
  }

  bool takeTables(Input& in) {
    static constexpr int8_t kLiterals[]{4, 3, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 1, 1,  1,  2,  2,
                                        2, 2, 2, 2, 2, 2, 2, 3, 2, 1, 1, 1, 1, 1, -1, -1, -1, -1};
    static constexpr int8_t kOffsets[]{1, 1, 1, 1, 1, 1, 2, 2, 2, 1,  1,  1,  1,  1, 1,
                                       1, 1, 1, 1, 1, 1, 1, 1, 1, -1, -1, -1, -1, -1};
    static constexpr int8_t kMatches[]{1, 4, 3, 2, 2, 2, 2, 2, 2, 1, 1,  1,  1,  1,  1,  1,  1, 1,
                                       1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1,  1,  1,  1,  1,  1,  1, 1,
                                       1, 1, 1, 1, 1, 1, 1, 1, 1, 1, -1, -1, -1, -1, -1, -1, -1};
    const uint32_t modes = in.byte();
    hasStates_ = modes % 4 == 0 &&
                 takeTable(in, modes >> 6, tables_.literalLengths, kLiterals, 6) &&
                 takeTable(in, modes >> 4 & 3, tables_.offsets, kOffsets, 5) &&
                 takeTable(in, modes >> 2 & 3, tables_.matchLengths, kMatches, 6);
    return hasStates_;
  }

  /// The values 1 to 3 stand for the latest distances.
  uint32_t distanceOf(uint32_t offset, bool followsLiteral) {
    const uint32_t age = offset > 3 ? 4 : offset - (followsLiteral ? 1 : 0);
    if (age == 0) return latest_;
    const uint32_t distance = age == 1   ? second_
                              : age == 2 ? third_
                              : age == 3 ? latest_ - 1
                                         : offset - 3;
    if (age > 1) third_ = second_;
    second_ = latest_;
    return latest_ = distance;
  }

  bool takeSequences(BackwardBits in, uint32_t count, Input& literals, Steps& steps) {
    static constexpr LengthCodes<36> kLiterals(
        0, {1, 1, 1, 1, 2, 2, 3, 3, 4, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16});
    static constexpr LengthCodes<53> kMatches(
        3, {1, 1, 1, 1, 2, 2, 3, 3, 4, 4, 5, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16});
    in.refill();
    auto literal = tables_.literalLengths.first(in);
    auto offset = tables_.offsets.first(in);
    auto match = tables_.matchLengths.first(in);
    while (count-- > 0) {
      in.refill();
      const int32_t before = in.left();
      const uint32_t coded = (1U << offset.symbol) + in.take(offset.symbol);
      const uint32_t matchLength = kMatches.take(match.symbol, in);
      if (before - in.left() > 15) in.refill();  // What follows takes up to 42.
      const uint32_t literalLength = kLiterals.take(literal.symbol, in);
      if (count > 0) {
        literal = tables_.literalLengths.after(literal, in);
        match = tables_.matchLengths.after(match, in);
        offset = tables_.offsets.after(offset, in);
      }
      if (!steps.literal(literals.take(literalLength)) ||
          !steps.repeat(matchLength, distanceOf(coded, literalLength > 0))) {
        return false;
      }
    }
    return in.left() == 0;
  }

  bool takeBlock(Input in) {
    Input literals = takeLiterals(in);
    uint32_t count = in.byte();
    if (count >= 128)
      count = count == 255 ? in.number(2) + 0x7F00 : ((count - 128) << 8) + in.byte();
    if (literals.failed || in.failed) return false;
    Steps steps(out_, literals.at);
    const bool isWhole =
        count == 0 ? in.left == 0
                   : takeTables(in) && takeSequences(BackwardBits(in), count, literals, steps);
    return isWhole && steps.literal(literals) && steps.flush();
  }

  ZstdTables& tables_;
  Output& out_;
  bool hasHuffman_ = false;
  bool hasStates_ = false;
  uint32_t latest_ = 1;
  uint32_t second_ = 4;
  uint32_t third_ = 8;
};

}  // namespace kiln::parquet::kernels
