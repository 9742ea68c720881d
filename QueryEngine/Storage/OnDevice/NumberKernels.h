#pragma once

#include "QueryEngine/Storage/OnDevice/Text.h"

// The kernels that measure and narrow a column, with a warp for each tile.

namespace kiln::staging {

struct TileFacts {
  /// Of integers, or of the `orderBits` of finite floating values. Crossed if there are none.
  int64_t min = INT64_MAX;
  int64_t max = INT64_MIN;
  uint64_t divisor = 0;  ///< Of every value - min.
  uint16_t nulls = 0;
  uint16_t ups = 0;  ///< Rows that are greater than the one before.
  uint16_t downs = 0;
};

constexpr uint64_t commonDivisor(uint64_t divisor, uint64_t other) {
  while (divisor > 1) {
    const uint64_t rest = other % divisor;
    if (rest == 0) return divisor;
    other = divisor;
    divisor = rest;
  }
  return divisor == 0 ? other : 1;
}

inline TileFacts rangeAndNulls(const PerLane<TileFacts>& own) {
  TileFacts all;
  all.min = combineLanes([&](uint32_t lane) { return own[lane].min; }, lesser<int64_t>);
  all.max = combineLanes([&](uint32_t lane) { return own[lane].max; }, greater<int64_t>);
  all.nulls = sumOfLanes([&](uint32_t lane) -> uint32_t { return own[lane].nulls; });
  return all;
}

struct MeasureNumbers {
  static constexpr const char* kName = "MeasureNumbers";
  Rows rows;
  uint64_t base;
  bool isFloating;
  TileFacts* facts;

  int64_t valueAt(uint64_t row) const { return static_cast<int64_t>(base + rows.values.at(row)); }

  void addInteger(uint64_t row, TileFacts& own) const {
    const int64_t value = valueAt(row);
    const int64_t before = row > 0 ? valueAt(row - 1) : value;
    own.ups += value > before ? 1 : 0;
    own.downs += value < before ? 1 : 0;
    if (own.divisor != 1 && own.min <= own.max) {
      const uint64_t gap = static_cast<uint64_t>(greater(value, own.min)) - lesser(value, own.min);
      own.divisor = commonDivisor(own.divisor, gap);
    }
    own.min = lesser(own.min, value);
    own.max = greater(own.max, value);
  }

  void addFloating(uint64_t row, TileFacts& own) const {
    const uint64_t bits = rows.values.at(row);
    const double value = rows.values.width == 4
                             ? __builtin_bit_cast(float, static_cast<uint32_t>(bits))
                             : __builtin_bit_cast(double, bits);
    if (!__builtin_isfinite(value)) return;
    const int64_t key = orderBits(__builtin_bit_cast(int64_t, value));
    own.min = lesser(own.min, key);
    own.max = greater(own.max, key);
  }

  void operator()(uint64_t task) const {
    const auto own = perLane([&](uint32_t lane) {
      TileFacts found;
      Tile(task, rows.count).forEachRow(lane, [&](uint64_t row) {
        if (!rows.isValid(row)) {
          ++found.nulls;
        } else {
          isFloating ? addFloating(row, found) : addInteger(row, found);
        }
      });
      return found;
    });
    TileFacts all = rangeAndNulls(own);
    const auto divisorOf = [&](uint32_t lane) -> uint64_t {
      if (isFloating || own[lane].min > own[lane].max) return 0;
      return commonDivisor(own[lane].divisor, static_cast<uint64_t>(own[lane].min) - all.min);
    };
    all.divisor = combineLanes(divisorOf, commonDivisor);
    all.ups = sumOfLanes([&](uint32_t lane) -> uint32_t { return own[lane].ups; });
    all.downs = sumOfLanes([&](uint32_t lane) -> uint32_t { return own[lane].downs; });
    facts[task] = all;
  }
};

/// Stores each value's entry of `table`, or else (value + shift) / step.
struct RecodeNumbers {
  static constexpr const char* kName = "RecodeNumbers";
  Rows rows;
  Words to;
  const uint32_t* table = nullptr;
  uint64_t shift = 0;
  ExactDivisor step{1};

  void operator()(uint64_t task) const {
    eachLane([&](uint32_t lane) {
      Tile(task, rows.count).forEachRow(lane, [&](uint64_t row) {
        const uint64_t value = rows.values.at(row);
        to.set(row, !rows.isValid(row) ? 0
                    : table != nullptr ? table[value]
                                       : step.divide(value + shift));
      });
    });
  }
};

/// Turns staged addresses into UUIDs, and finds the range of their upper halves.
struct GatherUuids {
  static constexpr const char* kName = "GatherUuids";
  Rows rows;
  uint64_t* halves;
  TileFacts* facts;

  void operator()(uint64_t task) const {
    const auto own = perLane([&](uint32_t lane) {
      TileFacts found;
      Tile(task, rows.count).forEachRow(lane, [&](uint64_t row) {
        halves[2 * row] = halves[2 * row + 1] = 0;
        if (!rows.isValid(row)) return static_cast<void>(++found.nulls);
        const Uuid uuid(rows.values.at(row));
        halves[2 * row] = uuid.low;
        halves[2 * row + 1] = uuid.high;
        found.min = lesser(found.min, uuid.high);
        found.max = greater(found.max, uuid.high);
      });
      return found;
    });
    facts[task] = rangeAndNulls(own);
  }
};

/// A finished column. Equal values have equal keys; that of an integer or a code is what is stored.
struct Keys {
  Rows rows;
  bool isFloating = false;
  const uint8_t* bytes = nullptr;  ///< Of a flat column.

  /// Also a number of 16 bytes counts as that.
  bool hasTexts() const { return bytes != nullptr || rows.values.width == 16; }
  Text textAt(uint64_t row) const {
    if (bytes == nullptr) return {static_cast<const uint8_t*>(rows.values.data) + 16 * row, 16};
    const uint64_t start = rows.values.at(row);
    return {bytes + start, static_cast<uint32_t>(rows.values.at(row + 1) - start)};
  }

  template <typename Visit>
  void forEach(uint64_t task, uint32_t lane, const Visit& visit) const {
    Tile(task, rows.count).forEachRow(lane, [&](uint64_t row) {
      if (!rows.isValid(row)) return;
      if (hasTexts()) return visit(textAt(row).hash());
      const uint64_t stored = rows.values.at(row);
      if (!isFloating) return visit(stored);
      visit(floatingKey(rows.values.width == 4
                            ? __builtin_bit_cast(float, static_cast<uint32_t>(stored))
                            : __builtin_bit_cast(double, stored)));
    });
  }
};

inline void addToSketch(uint32_t* ranks, uint64_t key) {
  const SketchEntry entry(key);
  raiseTo<uint32_t>(ranks + entry.slot, entry.rank);
}

struct SketchKeys {
  static constexpr const char* kName = "SketchKeys";
  Keys keys;
  uint32_t* ranks;

  void operator()(uint64_t task) const {
    eachLane([&](uint32_t lane) {
      keys.forEach(task, lane, [&](uint64_t key) { addToSketch(ranks, key); });
    });
  }
};

/// Counts distinct keys in a bitmap that starts at `lowest`.
struct CountDenseKeys {
  static constexpr const char* kName = "CountDenseKeys";
  Keys keys;
  uint64_t lowest;
  uint64_t possible;
  uint32_t* bitmap;
  uint64_t* count;

  void operator()(uint64_t task) const {
    if (lanesWhere([&](uint32_t) { return peek(count) == possible; }) != 0) return;
    const uint64_t added = sumOfLanes([&](uint32_t lane) {
      uint32_t own = 0;
      keys.forEach(task, lane, [&](uint64_t key) {
        uint32_t* const word = bitmap + (key - lowest) / 32;
        const uint32_t bit = 1U << (key - lowest) % 32;
        if ((peek(word) & bit) == 0 && (fetchOr(word, bit) & bit) == 0) ++own;
      });
      return own;
    });
    if (added > 0) oneLane([&] { return static_cast<uint32_t>(fetchAdd(count, added)); });
  }
};

/// Finds the most rows that have one key, or any number over `kMost`.
struct CountRepeats {
  static constexpr const char* kName = "CountRepeats";
  static constexpr uint32_t kMost = UINT16_MAX;
  Keys keys;
  uint64_t lowest;
  uint32_t* counts;
  uint32_t* most;

  void operator()(uint64_t task) const {
    eachLane([&](uint32_t lane) {
      uint32_t own = peek(most);
      keys.forEach(task, lane, [&](uint64_t key) {
        if (own <= kMost) own = greater(own, fetchAdd(counts + (key - lowest), 1U) + 1);
      });
      raiseTo(most, own);
    });
  }
};

/// Puts the keys in a hash set with room to spare, until one may be there already.
struct FindRepeat {
  static constexpr const char* kName = "FindRepeat";
  Keys keys;
  uint64_t* slots;
  uint32_t slotBits;
  uint32_t* repeats;

  void operator()(uint64_t task) const {
    eachLane([&](uint32_t lane) {
      keys.forEach(task, lane, [&](uint64_t key) {
        const uint64_t hash = greater<uint64_t>(mixKey(key), 1);
        for (uint64_t i = hash >> (64 - slotBits); peek(repeats) == 0; ++i) {
          const uint64_t found = claim(slots + (i & lowBits(slotBits)), hash);
          if (found == hash) raiseTo(repeats, 1U);
          if (found == hash || found == 0) return;
        }
      });
    });
  }
};

/// A task is `kLanes * kWordsOfLane` words.
struct BuildRankIndex {
  static constexpr const char* kName = "BuildRankIndex";
  static constexpr uint64_t kWordsOfLane = 4;
  Rows rows;
  uint64_t shift;
  uint64_t step;
  uint64_t* words;
  uint64_t wordCount;

  void operator()(uint64_t task) const {
    eachLane([&](uint32_t lane) {
      const uint64_t first = (task * kLanes + lane) * kWordsOfLane;
      fillRankIndex([&](uint64_t row) { return shift + step * rows.values.at(row); }, rows.count,
                    words, first, lesser(first + kWordsOfLane, wordCount));
    });
  }
};

/// Finds each wanted row's string, or puts what it stores in place of an address. A task is
/// `kLanes` of them.
struct GatherRows {
  static constexpr const char* kName = "GatherRows";
  Keys keys;
  const uint64_t* wanted;
  uint64_t count;
  Entries found;
  uint8_t* valid;

  void operator()(uint64_t task) const {
    eachLane([&](uint32_t lane) {
      const uint64_t i = task * kLanes + lane;
      if (i >= count) return;
      const Text text = keys.hasTexts() ? keys.textAt(wanted[i])
                                        : Text(asBytes(keys.rows.values.at(wanted[i])), 0);
      found.addresses[i] = reinterpret_cast<uint64_t>(text.bytes);
      found.lengths[i] = text.length;
      valid[i] = keys.rows.isValid(wanted[i]) ? 1 : 0;
    });
  }
};

}  // namespace kiln::staging
