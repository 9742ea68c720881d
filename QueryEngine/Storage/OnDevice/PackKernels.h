#pragma once

#include "QueryEngine/Storage/OnDevice/Staging.h"

// The kernels that pack numbers to bits, with a warp for each tile.

namespace kiln::staging {

/// Calls `visit(block, least, most)` for each block of a tile.
template <typename Visit>
void forEachBlockRange(const Tile& tile, const Words& values, const Visit& visit) {
  for (uint32_t first = 0; first < tile.count; first += BitPacking::kBlockRows) {
    const auto own = perLane([&](uint32_t lane) {
      struct {
        uint64_t least = UINT64_MAX;
        uint64_t most = 0;
      } found;
      KILN_UNROLL()
      for (uint32_t i = 0; i < BitPacking::kBlockRows; i += kLanes) {
        const uint64_t value = values.at(tile.first + lesser(first + i + lane, tile.count - 1));
        found = {lesser(found.least, value), greater(found.most, value)};
      }
      return found;
    });
    visit(first / BitPacking::kBlockRows,
          combineLanes([&](uint32_t lane) { return own[lane].least; }, lesser<uint64_t>),
          combineLanes([&](uint32_t lane) { return own[lane].most; }, greater<uint64_t>));
  }
}

/// Finds the greatest distance between two numbers of one block, or any that is over `useful`.
struct MeasureBlocks {
  static constexpr const char* kName = "MeasureBlocks";
  Rows rows;
  uint64_t useful;
  uint64_t* spread;

  void operator()(uint64_t task) const {
    if (lanesWhere([&](uint32_t) { return peek(spread) > useful; }) != 0) return;
    uint64_t own = 0;
    forEachBlockRange(
        Tile(task, rows.count), rows.values,
        [&](uint32_t, uint64_t least, uint64_t most) { own = greater(own, most - least); });
    eachLane([&](uint32_t lane) {
      if (lane == 0) raiseTo(spread, own);
    });
  }
};

/// The last row's number also fills the rest of its block.
struct PackBits {
  static constexpr const char* kName = "PackBits";
  Rows rows;
  BitPacking packing;
  uint64_t shift;  ///< Is taken from each number, but for the 0 beneath a NULL.
  uint32_t* to;

  void operator()(uint64_t task) const {
    const Tile tile(task, rows.count);
    uint32_t* const blocks = to + packing.blockOffset(tile.first) / 4;
    const uint32_t blockWords = packing.blockBytes() / 4;
    if (packing.framed) {
      forEachBlockRange(tile, rows.values, [&](uint32_t block, uint64_t least, uint64_t) {
        eachLane([&](uint32_t lane) {
          if (lane < 2)
            blocks[block * blockWords + lane] = static_cast<uint32_t>(least >> 32 * lane);
        });
      });
    }
    const auto words = static_cast<uint32_t>(packing.bytesFor(tile.count) / 4);
    const uint32_t headerWords = packing.headerBytes() / 4;
    eachLane([&](uint32_t lane) {
      for (uint32_t i = lane; i < words; i += kLanes) {
        const uint32_t block = i / blockWords;
        if (i % blockWords < headerWords) continue;
        // Distances fit a word, so the low half of the least is enough.
        const uint32_t least = packing.framed ? blocks[block * blockWords] : 0;
        const uint32_t firstBit = 32 * (i % blockWords - headerWords);
        uint64_t bits = 0;
        uint32_t row = block * BitPacking::kBlockRows + firstBit / packing.bits;
        const uint32_t skipped = firstBit % packing.bits;
        for (uint32_t bit = 0; bit < skipped + 32; bit += packing.bits) {
          const uint64_t value =
              greater(rows.values.at(tile.first + lesser(row++, tile.count - 1)), shift) - shift;
          bits |= uint64_t{static_cast<uint32_t>(value) - least} << bit;
        }
        blocks[i] = static_cast<uint32_t>(bits >> skipped);
      }
    });
  }
};

}  // namespace kiln::staging
