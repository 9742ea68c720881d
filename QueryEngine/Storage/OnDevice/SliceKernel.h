#pragma once

#include "QueryEngine/Storage/OnDevice/Staging.h"

// The kernel that stages arrays, Arrow's or Kiln's, with a warp for each slice.

namespace kiln::staging {

enum class Cell : uint8_t {
  Null,  ///< Every row is NULL.
  Bit,
  Signed,    ///< Of up to 16 bytes.
  Unsigned,  ///< Of up to 8.
  Offset,    ///< A string, from its offset in `bytes` to the next one's.
  View,      ///< A string as Arrow's views have it. `bytes` holds a `ViewedBuffer` for each number.
};

struct ViewedBuffer {
  const uint8_t* bytes;
  uint64_t size;
};

/// Up to a tile of an array.
struct Slice {
  const uint8_t* values = nullptr;    ///< From the first on, or from its byte or block.
  const uint8_t* validity = nullptr;  ///< From the first's byte on; null if no row is NULL.
  uint8_t firstBit = 0;
  Cell cell = Cell::Null;
  uint8_t width = 0;
  BitPacking packing;
  uint8_t firstInBlock = 0;
  bool areEntries = false;  ///< They are a dictionary's, and no rows.
  uint32_t count = 0;
  uint64_t firstRow = 0;
  uint64_t base = 0;  ///< A number is base + step * cell.
  uint64_t step = 1;
  uint64_t most = UINT64_MAX;  ///< Of a cell as unsigned, a string's end, or the number of buffers.
  const uint8_t* bytes = nullptr;
  uint64_t firstByte = 0;   ///< The offset that `bytes` stands for.
  uint32_t firstEntry = 0;  ///< Of strings: where the first is staged.
};

struct StageSlices {
  static constexpr const char* kName = "StageSlices";
  const Slice* slices;
  Staging to;

  static uint64_t cellAt(const Slice& slice, uint32_t i) {
    return Words{const_cast<uint8_t*>(slice.values), slice.width, slice.packing}.at(
        slice.firstInBlock + i);
  }

  uint64_t numberAt(const Slice& slice, uint32_t i) const {
    if (slice.cell == Cell::Bit)
      return slice.values[(slice.firstBit + i) / 8] >> (slice.firstBit + i) % 8 & 1;
    uint64_t cell = 0;
    if (slice.width == 16) {
      const auto* const halves = reinterpret_cast<const uint64_t*>(slice.values) + 2 * uint64_t{i};
      cell = halves[0];
      if (halves[1] + (cell >> 63) != 0) to.fail();
    } else {
      const uint32_t spare = slice.cell == Cell::Signed ? 64 - 8 * slice.width : 0;
      cell = static_cast<uint64_t>(static_cast<int64_t>(cellAt(slice, i) << spare) >> spare);
    }
    if (cell > slice.most) to.fail();
    return slice.base + slice.step * cell;
  }

  /// A malformed one fails, and is staged as empty.
  uint64_t stageString(const Slice& slice, uint32_t i) const {
    const auto stage = [&](bool isSound, const uint8_t* bytes, uint64_t offset, uint64_t length) {
      if (!isSound || length > INT32_MAX) to.fail();
      return to.setEntry(slice.firstEntry + i, isSound ? bytes + offset : nullptr,
                         isSound ? length : 0);
    };
    if (slice.cell == Cell::Offset) {
      const uint64_t start = cellAt(slice, i);
      const uint64_t end = cellAt(slice, i + 1);
      return stage(slice.firstByte <= start && start <= end && end <= slice.most, slice.bytes,
                   start - slice.firstByte, end - start);
    }
    constexpr uint32_t kInlineBytes = 12;
    const auto* const view = reinterpret_cast<const uint32_t*>(slice.values) + 4 * uint64_t{i};
    if (view[0] <= kInlineBytes) return stage(true, slice.values, 16 * uint64_t{i} + 4, view[0]);
    if (view[2] >= slice.most) return stage(false, nullptr, 0, 0);
    const ViewedBuffer buffer = reinterpret_cast<const ViewedBuffer*>(slice.bytes)[view[2]];
    return stage(uint64_t{view[3]} + view[0] <= buffer.size, buffer.bytes, view[3], view[0]);
  }

  void operator()(uint64_t task) const {
    const Slice slice = slices[task];
    for (uint32_t done = 0; done < slice.count; done += kLanes) {
      const uint32_t present = lanesWhere([&](uint32_t lane) {
        const uint32_t bit = slice.firstBit + done + lane;
        if (done + lane >= slice.count || slice.cell == Cell::Null) return false;
        return slice.validity == nullptr || (slice.validity[bit / 8] >> bit % 8 & 1) != 0;
      });
      const auto values = perLane([&](uint32_t lane) -> uint64_t {
        if ((present >> lane & 1) == 0) return 0;
        return slice.cell >= Cell::Offset ? stageString(slice, done + lane)
                                          : numberAt(slice, done + lane);
      });
      if (slice.areEntries) continue;
      to.store(slice.firstRow + done, lesser(kLanes, slice.count - done), present, values);
    }
  }
};

}  // namespace kiln::staging
