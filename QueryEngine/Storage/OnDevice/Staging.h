#pragma once

#include "QueryEngine/Device/BitPacking.h"
#include "QueryEngine/Device/Lanes.h"

// A column's rows on the device that loads it, as kernels see them.

namespace kiln::staging {

using namespace lanes;

/// The rows or entries that one warp takes.
inline constexpr uint32_t kTileRows = 8192;
constexpr uint64_t tilesOf(uint64_t rows) { return (rows + kTileRows - 1) / kTileRows; }

struct Tile {
  Tile(uint64_t task, uint64_t rows)
      : first(task * kTileRows),
        count(static_cast<uint32_t>(lesser<uint64_t>(kTileRows, rows - first))) {}

  template <typename Visit>
  void forEachRow(uint32_t lane, const Visit& visit) const {
    for (uint32_t i = lane; i < count; i += kLanes) visit(first + i);
  }

  uint64_t first;
  uint32_t count;
};

/// An aligned array of unsigned integers.
struct Words {
  void* data = nullptr;
  uint32_t width = 0;  ///< 1, 2, 4 or 8; for `Keys` also 16.
  BitPacking packing;  ///< If it has one, it is only read.

  uint64_t most() const { return UINT64_MAX >> (64 - 8 * width); }
  uint64_t at(uint64_t i) const {
    if (packing) return packing.at(data, i);
    if (width <= 2) return width == 1 ? as<uint8_t>()[i] : as<uint16_t>()[i];
    return width == 4 ? as<uint32_t>()[i] : as<uint64_t>()[i];
  }
  void set(uint64_t i, uint64_t value) const {
    if (width == 1) as<uint8_t>()[i] = static_cast<uint8_t>(value);
    if (width == 2) as<uint16_t>()[i] = static_cast<uint16_t>(value);
    if (width == 4) as<uint32_t>()[i] = static_cast<uint32_t>(value);
    if (width == 8) as<uint64_t>()[i] = value;
  }

 private:
  template <typename Word>
  Word* as() const {
    return static_cast<Word*>(data);
  }
};

/// Strings that lie anywhere in padded memory.
struct Entries {
  uint64_t* addresses = nullptr;
  uint32_t* lengths = nullptr;
};

struct Rows {
  uint64_t count = 0;
  Words values;                  ///< 0 beneath a NULL.
  uint32_t* validity = nullptr;  ///< Null if no row is NULL.

  bool isValid(uint64_t row) const {
    return validity == nullptr || (validity[row / 32] >> row % 32 & 1) != 0;
  }
};

/// A UUID as Kiln has it, from the address of its bytes in the order of its text.
struct Uuid {
  explicit Uuid(uint64_t address)
      : low(__builtin_bswap64(wordAt(asBytes(address) + 8))),
        high(static_cast<int64_t>(__builtin_bswap64(wordAt(asBytes(address)) ^ 0x80))) {}

  uint64_t low;
  int64_t high;
};

/// Rows before they are measured. Each holds its integer minus `base`, the bits of its floating
/// value, the number of its string's entry, or the address of its UUID. All begin valid.
struct Staging {
  Rows rows;
  uint64_t base = 0;
  Entries entries;
  uint32_t* failed = nullptr;

  /// Leaves the column to the host.
  void fail() const { raiseTo(failed, 1U); }

  /// Takes a row from each of the first `count` lanes, which is NULL unless it is `present`.
  void store(uint64_t firstRow, uint32_t count, uint32_t present,
             const PerLane<uint64_t>& values) const {
    const uint64_t nulls = (~present & lowBits(count)) << firstRow % 32;
    eachLane([&](uint32_t lane) {
      if (lane < count) {
        const uint64_t stored = (present >> lane & 1) != 0 ? values[lane] - base : 0;
        if (stored > rows.values.most()) fail();
        rows.values.set(firstRow + lane, stored);
      }
      if (nulls == 0 || lane > 1 || rows.validity == nullptr) return;
      fetchAnd(rows.validity + firstRow / 32 + lane, ~static_cast<uint32_t>(nulls >> 32 * lane));
    });
  }

  uint32_t setEntry(uint32_t entry, const uint8_t* bytes, uint32_t length) const {
    entries.addresses[entry] = reinterpret_cast<uint64_t>(bytes);
    entries.lengths[entry] = length;
    return entry;
  }
};

}  // namespace kiln::staging
