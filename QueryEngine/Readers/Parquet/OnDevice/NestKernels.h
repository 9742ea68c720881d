#pragma once

#include "QueryEngine/Readers/Parquet/NestedRow.h"
#include "QueryEngine/Readers/Parquet/OnDevice/ValueKernels.h"
#include "QueryEngine/Storage/OnDevice/StringKernels.h"

// The kernels that put decoded leaves together as the staged rows of a nested column.

namespace kiln::parquet::kernels {

/// Stores a page's levels, and does for its values what encoding does for those of a flat column.
struct FinishSlots {
  static constexpr const char* kName = "FinishSlots";
  const PlainPage* pages;
  Slots slots;
  uint32_t* failed;

  void operator()(uint64_t task) const {
    PlainPage page = pages[task];
    if (page.isDictionary) return;
    page.findLevels();
    RunReader definitions(page.levels, bitsOfLevel(page.definition));
    RunReader repetitions(page.repetitions, bitsOfLevel(page.repetition));
    for (uint32_t done = 0; done < page.count; done += kLanes) {
      const uint32_t count = lesser(kLanes, page.count - done);
      const auto defined = page.definition > 0 ? definitions.take(count) : PerLane<uint32_t>{};
      const auto repeated = page.repetition > 0 ? repetitions.take(count) : PerLane<uint32_t>{};
      eachLane([&](uint32_t lane) {
        if (lane >= count) return;
        const uint64_t slot = page.firstRow + done + lane;
        slots.levels[slot] = static_cast<uint16_t>(repeated[lane] << 8 | defined[lane]);
        if (defined[lane] >= page.definition && !finishValue(page, slot)) raiseTo(failed, 1U);
      });
    }
    if (definitions.failed() || repetitions.failed()) raiseTo(failed, 1U);
  }

  bool finishValue(const PlainPage& page, uint64_t slot) const {
    const uint64_t value = slots.values[slot];
    if (page.physical == Physical::Bytes) {
      const staging::Text text(slots.entries, value);
      uint64_t seen = 0;
      if (page.isText) text.hash(seen);
      return (seen & 0x8080808080808080) == 0 || text.isUtf8();
    }
    const auto number = static_cast<int64_t>(value);
    if (page.isUuid) {
      const staging::Uuid uuid(value);
      slots.values[slot] = uuid.low;
      slots.highs[slot] = uuid.high;
    } else if (slots.highs != nullptr) {
      slots.highs[slot] = number >> 63;
    }
    return number >= page.min && number <= page.max;
  }
};

struct LeafChunk {
  uint32_t firstSlot;
  uint32_t endSlot;
  uint32_t* starts;
  uint32_t rows;
};

struct FindRows {
  static constexpr const char* kName = "FindRows";
  const LeafChunk* chunks;
  Slots slots;
  uint32_t* failed;

  void operator()(uint64_t task) const {
    const LeafChunk chunk = chunks[task];
    if (!findRows(slots, chunk.firstSlot, chunk.endSlot, chunk.starts, chunk.rows))
      raiseTo(failed, 1U);
  }
};

/// Some rows of a row group, for one warp.
struct NestTile {
  static constexpr uint32_t kRows = 1024;
  NestedRows group;
  uint32_t first;  ///< In the group.
  uint32_t count;
  uint64_t firstRow;  ///< In the column.
  uint32_t firstEntry;
};

struct MeasureNests {
  static constexpr const char* kName = "MeasureNests";
  const NestTile* tiles;
  staging::Staging to;
  uint64_t* tileBytes;

  void operator()(uint64_t task) const {
    const NestTile tile = tiles[task];
    tileBytes[task] = sumOfLanes([&](uint32_t lane) {
      uint64_t sum = 0;
      for (uint32_t i = lane; i < tile.count; i += kLanes) {
        const uint32_t row = tile.first + i;
        const uint64_t length = tile.group.isNull(row) ? 0 : tile.group.measure(row);
        if (length > staging::kMostStringBytes) to.fail();
        sum += to.entries.lengths[tile.firstEntry + i] = static_cast<uint32_t>(length);
      }
      return sum;
    });
  }
};

struct PackNests {
  static constexpr const char* kName = "PackNests";
  const NestTile* tiles;
  staging::Staging to;
  const uint64_t* tileStarts;
  uint8_t* bytes;

  void operator()(uint64_t task) const {
    const NestTile tile = tiles[task];
    uint8_t* start = bytes + tileStarts[task];
    for (uint32_t done = 0; done < tile.count; done += kLanes) {
      const uint32_t count = lesser(kLanes, tile.count - done);
      const uint32_t first = tile.first + done;
      const uint32_t present = lanesWhere(
          [&](uint32_t lane) { return lane < count && !tile.group.isNull(first + lane); });
      const auto entries =
          perLane([&](uint32_t lane) -> uint64_t { return tile.firstEntry + done + lane; });
      const auto lengths = perLane(
          [&](uint32_t lane) { return lane < count ? to.entries.lengths[entries[lane]] : 0; });
      const auto ends = runningSums(lengths);
      eachLane([&](uint32_t lane) {
        if ((present >> lane & 1) == 0) return;
        uint8_t* const own = start + (ends[lane] - lengths[lane]);
        tile.group.pack(first + lane, own);
        to.entries.addresses[entries[lane]] = reinterpret_cast<uint64_t>(own);
      });
      to.store(tile.firstRow + done, count, present, entries);
      start += ofLane(ends, kLanes - 1);
    }
  }
};

}  // namespace kiln::parquet::kernels
