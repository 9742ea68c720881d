#include "QueryEngine/Storage/OnDevice/PackColumn.h"

#include "QueryEngine/Storage/OnDevice/PackKernels.h"

namespace kiln {
namespace {

/// A frame costs each read an addition, and a read at random another access.
constexpr int kFewestBitsSavedByFrames = 4;

int bitsFor(UInt128 most) { return std::max(1, static_cast<int>(bitWidth(most))); }

}  // namespace

void packIfItPays(Segment& whole, ColumnArrays& arrays, const ColumnWork& work) {
  Encoding& encoding = whole.encoding;
  if (encoding.kind == Encoding::Kind::Floating || encoding.width > 8 ||
      whole.rows > BitPacking::kMostRows)
    return;
  const bool isFlat = encoding.kind == Encoding::Kind::Flat;
  const staging::Rows rows{encoding.valuesFor(whole.rows), keysOf(whole, arrays).rows.values};
  const uint64_t tiles = staging::tilesOf(rows.count);
  // An encoding prefers the base 0 where that costs no byte, but here it would cost bits.
  const Range& range = whole.statistics.range;
  const bool rebases = encoding.kind == Encoding::Kind::Integer && whole.validRows() > 0;
  Int128 least = rebases ? (range.min - encoding.base) / encoding.step : 0;
  const Int128 most = isFlat || whole.validRows() == 0
                          ? whole.statistics.totalBytes
                          : (range.max - encoding.base) / encoding.step;
  int bits = bitsFor(most - least);
  if (bits == bitsFor(most)) least = 0;
  bool framed = false;
  const int mostFramed = std::min<int>(bits - kFewestBitsSavedByFrames, BitPacking::kMostBits);
  if (mostFramed > 0) {
    const auto kernel = [&](uint64_t* spread) {
      return staging::MeasureBlocks{rows, lanes::lowBits(mostFramed), spread};
    };
    const int spreadBits = bitsFor(work.count<uint64_t>(kernel, tiles));
    framed = spreadBits <= mostFramed;
    if (framed) bits = spreadBits;
  }
  // An eighth of the bytes does not repay the unpacking.
  if (bits > static_cast<int>(BitPacking::kMostBits) || bits >= 7 * encoding.width) return;

  if (framed) least = 0;
  encoding.base += least * encoding.step;
  encoding.packing = {static_cast<uint8_t>(bits), framed};
  const DeviceMemory packed = work.queue->allocate(encoding.bytesFor(whole.rows));
  work.run(staging::PackBits{rows, encoding.packing, static_cast<uint64_t>(least),
                             pointerTo<uint32_t>(packed)},
           tiles);
  arrays.values = packed;
}

}  // namespace kiln
