#pragma once

#include "QueryEngine/Storage/OnDevice/NumberKernels.h"

// The kernels that make a dictionary or a flat column of strings, with a warp for each tile.

namespace kiln::staging {

/// A lane works on a string alone, so a column with longer ones is left to the host.
inline constexpr uint32_t kMostStringBytes = 1 << 18;

/// Rows that each name an entry. Without `values`, each is its own.
struct StringRows {
  Rows rows;
  Entries entries;

  uint64_t entryOf(uint64_t row) const {
    return rows.values.data != nullptr ? rows.values.at(row) : row;
  }
};

struct TileStrings {
  uint64_t bytes;
  uint32_t longest;
  uint32_t nulls;
};

/// Also marks the entries that are in use, if asked.
struct MeasureStrings {
  static constexpr const char* kName = "MeasureStrings";
  StringRows strings;
  uint8_t* used;
  TileStrings* facts;

  void operator()(uint64_t task) const {
    const auto own = perLane([&](uint32_t lane) {
      TileStrings found{};
      Tile(task, strings.rows.count).forEachRow(lane, [&](uint64_t row) {
        if (!strings.rows.isValid(row)) return static_cast<void>(++found.nulls);
        const uint64_t entry = strings.entryOf(row);
        found.bytes += strings.entries.lengths[entry];
        found.longest = greater(found.longest, strings.entries.lengths[entry]);
        if (used != nullptr && peek(used + entry) == 0) used[entry] = 1;
      });
      return found;
    });
    facts[task] = {
        sumOfLanes([&](uint32_t lane) { return own[lane].bytes; }),
        combineLanes([&](uint32_t lane) { return own[lane].longest; }, greater<uint32_t>),
        sumOfLanes([&](uint32_t lane) { return own[lane].nulls; })};
  }
};

/// A task is `kTaskEntries` of them, since each takes long.
struct UsedEntries {
  static constexpr uint32_t kTaskEntries = 512;
  Entries entries;
  const uint8_t* used;
  uint64_t count;

  uint64_t tasks() const { return (count + kTaskEntries - 1) / kTaskEntries; }

  template <typename Visit>
  void forEach(uint64_t task, const Visit& visit) const {
    const uint64_t end = lesser((task + 1) * kTaskEntries, count);
    eachLane([&](uint32_t lane) {
      for (uint64_t entry = task * kTaskEntries + lane; entry < end; entry += kLanes) {
        if (used[entry] != 0) visit(static_cast<uint32_t>(entry), Text(entries, entry));
      }
    });
  }
};

enum class Charset : uint32_t { Ascii, Utf8, Neither };

struct SketchEntries {
  static constexpr const char* kName = "SketchEntries";
  UsedEntries all;
  uint32_t* ranks;
  uint32_t* charset;

  void operator()(uint64_t task) const {
    all.forEach(task, [&](uint32_t, const Text& text) {
      uint64_t seen = 0;
      addToSketch(ranks, text.hash(seen));
      if ((seen & 0x8080808080808080) == 0) return;
      raiseTo(charset, static_cast<uint32_t>(text.isUtf8() ? Charset::Utf8 : Charset::Neither));
    });
  }
};

/// Finds the distinct strings. A slot of the set holds an entry plus one, and there is room in
/// `distinct` for half as many as there are slots. A greater count says that it gave up.
struct GroupEntries {
  static constexpr const char* kName = "GroupEntries";
  UsedEntries all;
  uint32_t* slots;
  uint32_t slotBits;
  uint32_t* slotOfEntry;
  Entries distinct;
  uint32_t* slotOfDistinct;
  uint32_t* count;

  void operator()(uint64_t task) const {
    const uint32_t room = 1U << (slotBits - 1);
    all.forEach(task, [&](uint32_t entry, const Text& text) {
      auto slot = static_cast<uint32_t>(mixKey(text.hash()) >> (64 - slotBits));
      for (uint32_t probes = 0;; slot = (slot + 1) & lowBits(slotBits)) {
        uint32_t held = peek(slots + slot);
        if (held == 0) held = claim(slots + slot, entry + 1);
        if (held == 0) break;
        if (text == Text(all.entries, held - 1))
          return static_cast<void>(slotOfEntry[entry] = slot);
        if (++probes == 512 || peek(count) > room) return raiseTo(count, room + 1);
      }
      slotOfEntry[entry] = slot;
      const uint32_t number = fetchAdd(count, 1U);
      if (number >= room) return;
      distinct.addresses[number] = all.entries.addresses[entry];
      distinct.lengths[number] = text.length;
      slotOfDistinct[number] = slot;
    });
  }
};

/// Puts the strings side by side, with a lane for each aligned word.
struct PackStrings {
  static constexpr const char* kName = "PackStrings";
  StringRows strings;
  const uint64_t* tileStarts;
  Words offsets;
  uint8_t* bytes;

  void operator()(uint64_t task) const {
    const Tile tile(task, strings.rows.count);
    uint64_t start = tileStarts[task];
    for (uint32_t done = 0; done < tile.count; done += kLanes) {
      const uint64_t first = tile.first + done;
      const auto hasText = [&](uint32_t lane) {
        return done + lane < tile.count && strings.rows.isValid(first + lane);
      };
      const auto lengths = perLane([&](uint32_t lane) {
        return hasText(lane) ? strings.entries.lengths[strings.entryOf(first + lane)] : 0;
      });
      const auto ends = runningSums(lengths);
      const auto origins = perLane([&](uint32_t lane) {
        if (done + lane < tile.count) offsets.set(first + lane + 1, start + ends[lane]);
        if (!hasText(lane)) return uint64_t{0};
        return strings.entries.addresses[strings.entryOf(first + lane)] -
               (ends[lane] - lengths[lane]);
      });
      copyStrings(origins, ends, bytes + start);
      start += ofLane(ends, kLanes - 1);
    }
  }

  /// Byte i of `to` lies at its string's origin plus i.
  static void copyStrings(const PerLane<uint64_t>& origins, const PerLane<uint32_t>& ends,
                          uint8_t* to) {
    const auto skew = static_cast<uint32_t>(reinterpret_cast<uint64_t>(to) % 8);
    const uint32_t total = ofLane(ends, kLanes - 1);
    for (uint32_t done = 0; done < total + skew; done += 8 * kLanes) {
      const auto firstOf = [&](uint32_t lane) { return greater(done + 8 * lane, skew) - skew; };
      const auto endOf = [&](uint32_t lane) { return lesser(done + 8 * lane + 8 - skew, total); };
      auto next = perLane(firstOf);
      const auto owners = ownersOf(firstOf, ends);
      PerLane<uint64_t> words{};
      for (uint32_t later = 0;
           lanesWhere([&](uint32_t lane) { return next[lane] < endOf(lane); }) != 0; ++later) {
        const auto owner = [&](uint32_t lane) { return owners[lane] + later; };
        const auto origin = shuffle(origins, owner);
        const auto end = shuffle(ends, owner);
        const auto stopOf = [&](uint32_t lane) {
          return greater(next[lane], lesser(end[lane], endOf(lane)));
        };
        words = perLane([&](uint32_t lane) {
          const Text piece(asBytes(origin[lane] + next[lane]), stopOf(lane) - next[lane]);
          return piece.length == 0
                     ? words[lane]
                     : words[lane] | piece.word(0) << 8 * (next[lane] - firstOf(lane));
        });
        next = perLane(stopOf);
      }
      eachLane([&](uint32_t lane) {
        if (firstOf(lane) + 8 == endOf(lane)) return storeWord(to + firstOf(lane), words[lane]);
        for (uint32_t i = firstOf(lane); i < endOf(lane); ++i)
          to[i] = static_cast<uint8_t>(words[lane] >> 8 * (i - firstOf(lane)));
      });
    }
  }
};

}  // namespace kiln::staging
