#pragma once

#include "QueryEngine/Readers/Parquet/Format.h"
#include "QueryEngine/Storage/OnDevice/Staging.h"

// Puts the leaves of a nested column together as Shared/Packed.h has it, on the host and in
// kernels.
//
// A leaf has a slot for each value, and one for each NULL or empty list above it. A slot's
// definition level counts the optional and repeated ancestors that are there. Its repetition level
// is that of the list in which it begins an element, or 0 where it begins a row.

namespace kiln::parquet::kernels {

inline constexpr uint32_t kMostLeaves = 64;

/// One of a type's parts, which are listed in preorder. A MAP is a list of structs.
struct NestNode {
  enum class Kind : uint8_t { Unused, Leaf, Struct, List };

  Kind kind = Kind::Unused;  ///< An unused member becomes NULL.
  uint8_t width = 0;         ///< `packedWidth`.
  uint8_t definition = 0;    ///< From which it is not NULL.
  uint8_t repetition = 0;    ///< Of a list's further elements.
  uint8_t firstLeaf = 0;
  uint8_t endLeaf = 0;
  uint32_t end = 0;  ///< The node after its last part.
};

/// Decoded leaves, one after another.
struct Slots {
  /// The repetition level times 256, plus the definition level. A 0 follows the last.
  uint16_t* levels = nullptr;
  uint64_t* values = nullptr;  ///< The bits of a number, or the entry of a string.
  uint64_t* highs = nullptr;   ///< The upper half of a number of 16 bytes.
  staging::Entries entries;
};

/// Finds the first slot of each of a chunk's rows. False unless it has just so many.
inline bool findRows(const Slots& slots, uint32_t first, uint32_t end, uint32_t* starts,
                     uint32_t rows) {
  using namespace lanes;  // NOLINT(google-build-using-namespace): the language of kernels.
  if (slots.levels[first] >= 256) return false;
  for (uint32_t slot = first; slot < end; slot += kLanes) {
    const uint32_t begins = lanesWhere(
        [&](uint32_t lane) { return slot + lane < end && slots.levels[slot + lane] < 256; });
    const uint32_t count = __builtin_popcount(begins);
    if (count > rows) return false;
    eachLane([&](uint32_t lane) {
      if ((begins >> lane & 1) != 0)
        starts[__builtin_popcountll(begins & lowBits(lane))] = slot + lane;
    });
    starts += count;
    rows -= count;
  }
  return rows == 0;
}

struct NestedRows {
  static constexpr uint64_t kDamaged = UINT64_MAX;

  const NestNode* nodes;
  Slots slots;
  const uint32_t* starts;  ///< By leaf and row.
  uint32_t count;

  bool isNull(uint32_t row) const {
    return (slots.levels[starts[row]] & 255) < nodes[0].definition;
  }
  /// The bytes of a row that is not NULL, or `kDamaged` if its leaves disagree.
  uint64_t measure(uint32_t row) const { return walk<false>(row, nullptr); }
  /// Of one that has been measured.
  void pack(uint32_t row, uint8_t* to) const { walk<true>(row, to); }

 private:
  static constexpr uint32_t kLongItem = 255;

  template <bool Writes>
  struct Bytes {
    uint8_t* to;
    uint64_t size = 0;

    void put(uint64_t word, uint32_t count) {
      if (Writes && count == 8) __builtin_memcpy(to + size, &word, 8);
      for (uint32_t i = 0; Writes && count < 8 && i < count; ++i)
        to[size + i] = static_cast<uint8_t>(word >> 8 * i);
      size += count;
    }
    void putHeader(uint64_t length) {
      length + 1 < kLongItem ? put(length + 1, 1) : put(length << 8 | kLongItem, 5);
    }
    /// Gives the item from `start` on its header, for which there is one byte before it.
    void close(uint64_t start) {
      const uint64_t length = size - start;
      if (Writes && length + 1 >= kLongItem) {
        for (uint64_t i = size; i-- > start;) to[i + 4] = to[i];
      }
      size = start - 1;
      putHeader(length);
      size += length;
    }
  };

  template <bool Writes>
  void putItem(const NestNode& node, bool isThere, uint32_t slot, Bytes<Writes>& out) const {
    if (node.width != 0) {
      out.put(isThere ? 1 : 0, 1);
      out.put(isThere ? slots.values[slot] : 0, lanes::lesser<uint32_t>(node.width, 8));
      if (node.width == 16) out.put(isThere ? slots.highs[slot] : 0, 8);
    } else if (isThere && node.kind == NestNode::Kind::Leaf) {
      const uint64_t entry = slots.values[slot];
      const uint32_t length = slots.entries.lengths[entry];
      out.putHeader(length);
      if (Writes && length > 0)
        __builtin_memcpy(out.to + out.size, lanes::asBytes(slots.entries.addresses[entry]), length);
      out.size += length;
    } else {
      out.put(isThere ? 1 : 0, 1);  // An empty list, or NULL.
    }
  }

  /// A leaf's slot is taken only where its repetition level is right, so none leaves its row.
  template <bool Writes>
  uint64_t walk(uint32_t row, uint8_t* to) const {  // NOLINT(readability-non-const-parameter)
    using enum NestNode::Kind;
    uint32_t next[kMostLeaves];
    uint32_t open[kMostDepth];
    uint64_t openStarts[kMostDepth];
    for (uint32_t leaf = 0; leaf < nodes[0].endLeaf; ++leaf)
      next[leaf] = starts[leaf * count + row];
    const auto allRepeat = [&](const NestNode& node, uint32_t level) {
      bool all = true;
      for (uint32_t leaf = node.firstLeaf; leaf < node.endLeaf; ++leaf)
        all &= slots.levels[next[leaf]] >> 8 == level;
      return all;
    };

    Bytes<Writes> out{to};
    uint32_t depth = 0;
    uint32_t at = 0;
    do {
      const NestNode node = nodes[at];
      const uint32_t slot = node.kind == Unused ? 0 : next[node.firstLeaf];
      const uint32_t level = slots.levels[slot] & 255;
      const bool isThere = node.kind != Unused && level >= node.definition;
      if (isThere && (node.kind == Struct || (node.kind == List && level > node.definition))) {
        out.size += depth > 0 ? 1 : 0;
        openStarts[depth] = out.size;
        open[depth++] = at++;
        continue;
      }
      if (depth > 0) putItem(node, isThere, slot, out);
      for (uint32_t leaf = node.firstLeaf; leaf < node.endLeaf; ++leaf) ++next[leaf];
      at = node.end;
      while (depth > 0 && nodes[open[depth - 1]].end == at) {
        const NestNode outer = nodes[open[depth - 1]];
        if (outer.kind == List && allRepeat(outer, outer.repetition)) {
          at = open[depth - 1] + 1;
        } else if (--depth > 0) {
          out.close(openStarts[depth]);
        }
      }
    } while (depth > 0);
    return Writes || allRepeat(nodes[0], 0) ? out.size : kDamaged;
  }
};

}  // namespace kiln::parquet::kernels
