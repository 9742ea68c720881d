#pragma once

#include "QueryEngine/Device/Sort/Block.cuh"
#include "QueryEngine/Device/Sort/Kernels.h"

// Sorting and selecting by comparison, for any keys. Once the query is stopped, comparisons may
// contradict each other. Items are then lost or repeated, but every index stays in its array.

namespace kiln::sorting {

/// Merges the runs [begin, middle) and [middle, end) in place. Every thread of the block calls
/// this, with the runs that hold its own `kItemsPerThread` positions, between two barriers.
template <uint32_t Capacity>
KILN_DEVICE void mergeInTile(const Keys& keys, Tile<Capacity>& tile, uint32_t begin,
                             uint32_t middle, uint32_t end) {
  const uint32_t first = threadIndex() * kItemsPerThread;
  Item merged[kItemsPerThread] = {};
  if (first < end) {
    // Finds where the merge stands in each run when it reaches `first`.
    uint32_t left = first > end - middle + begin ? first - (end - middle) : begin;
    for (uint32_t high = smaller(first, middle); left < high;) {
      const uint32_t probe = (left + high) / 2;
      if (keys.less(tile.get(probe), tile.get(middle + first - probe - 1))) {
        left = probe + 1;
      } else {
        high = probe;
      }
    }
    uint32_t right = middle + first - left;
#pragma unroll
    for (uint32_t i = 0; i < kItemsPerThread; ++i) {
      if (first + i >= end) continue;
      const bool takeLeft =
          right == end || (left < middle && keys.less(tile.get(left), tile.get(right)));
      merged[i] = tile.get(takeLeft ? left : right);
      left += takeLeft ? 1 : 0;
      right += takeLeft ? 0 : 1;
    }
  }
  syncBlock();
#pragma unroll
  for (uint32_t i = 0; i < kItemsPerThread; ++i) {
    if (first + i < end) tile.set(first + i, merged[i]);
  }
}

/// Sorts the first `count` items; false if it was stopped. It starts and ends with a barrier.
template <uint32_t Capacity>
KILN_DEVICE bool sortTile(const Keys& keys, Tile<Capacity>& tile, uint32_t count, Poller& poller) {
  syncBlock();
  const uint32_t first = threadIndex() * kItemsPerThread;
#pragma nounroll
  for (uint32_t next = first + 1; next < smaller(first + kItemsPerThread, count); ++next) {
    const Item item = tile.get(next);
    uint32_t hole = next;
    for (; hole > first && keys.less(item, tile.get(hole - 1)); --hole) {
      tile.set(hole, tile.get(hole - 1));
    }
    tile.set(hole, item);
  }
  for (uint32_t run = kItemsPerThread; !poller.blockShouldStop(); run *= 2) {
    if (run >= count) return true;
    const uint32_t begin = first & ~(2 * run - 1);
    mergeInTile(keys, tile, begin, smaller(begin + run, count), smaller(begin + 2 * run, count));
  }
  return false;
}

KILN_KERNEL(kilnMeasureShared, kMeasureThreads, 1) {
  if (hasFailed(step)) return;
  const Key key = step.keys[step.keys.countInNumber - 1];
  uint32_t shared = smaller(key.lengths[0], kMostSharedBytes);
  for (uint64_t row = uint64_t{blockIndex()} * kMeasureThreads + threadIndex();
       row < step.count && shared > 0; row += uint64_t{blockCount()} * kMeasureThreads) {
    if (key.lengths[row] == 0) continue;
    shared = smaller(shared, key.lengths[row]);
    for (uint32_t done = 0; done < shared; done += 8) {
      const uint64_t differing = leadingBytes(key.values[0] + done, shared - done) ^
                                 leadingBytes(key.values[row] + done, shared - done);
      if (differing != 0) shared = done + __builtin_clzll(differing) / 8;
    }
  }
  if (shared < *static_cast<volatile uint32_t*>(step.keys.sharedBytes))
    __atomic_fetch_min(step.keys.sharedBytes, shared, __ATOMIC_RELAXED);
}

KILN_KERNEL(kilnSortTiles, kSortThreads, 1) {
  KILN_SHARED Tile<kSortTile> tile;
  if (hasFailed(step)) return;
  Poller poller(step);
  for (uint64_t begin = uint64_t{blockIndex()} * kSortTile; begin < step.count;
       begin += uint64_t{blockCount()} * kSortTile) {
    const uint32_t count = smaller<uint64_t>(kSortTile, step.count - begin);
    for (uint32_t i = threadIndex(); i < count; i += kSortThreads) {
      tile.set(i, step.keys.item(begin + i));
    }
    if (!sortTile(step.keys, tile, count, poller)) return;
    for (uint32_t i = threadIndex(); i < smaller(count, step.limit); i += kSortThreads) {
      step.to.set(begin + i, tile.get(i));
    }
  }
}

/// Two neighbouring runs in `from`.
struct RunPair {
  uint32_t left;
  uint32_t leftLength;
  uint32_t right;
  uint32_t rightLength;
};

KILN_DEVICE RunPair runPairAround(const Step& step, uint64_t position) {
  const uint32_t left = position & ~(2 * step.runLength - 1);
  const uint32_t right = smaller<uint64_t>(left + step.runLength, step.count);
  const uint32_t end = smaller<uint64_t>(right + step.runLength, step.count);
  return {left, smaller(right - left, step.limit), right, smaller(end - right, step.limit)};
}

/// How many of the first `taken` merged items come from the left run. A whole warp searches, since
/// each step waits for global memory.
KILN_DEVICE uint32_t takenFromLeft(const Step& step, const RunPair& runs, uint32_t taken) {
  uint32_t low = taken > runs.rightLength ? taken - runs.rightLength : 0;
  uint32_t high = smaller(taken, runs.leftLength);
  while (low < high) {
    const auto probeOf = [&](uint32_t lane) -> uint32_t {
      return low + uint64_t{high - low} * (lane + 1) / (kWarpSize + 1);
    };
    const uint32_t probe = probeOf(threadIndex() % kWarpSize);
    const uint32_t passed = __builtin_popcount(lanesWhere(step.keys.less(
        step.from.get(runs.left + probe), step.from.get(runs.right + taken - probe - 1))));
    const uint32_t nextLow = passed == 0 ? low : probeOf(passed - 1) + 1;
    high = probeOf(passed);
    low = nextLow;
  }
  return low;
}

KILN_KERNEL(kilnMergeRuns, kMergeThreads, 4) {
  KILN_SHARED Tile<kMergeTile> tile;
  KILN_SHARED uint32_t leftBounds[2];
  if (hasFailed(step)) return;
  Poller poller(step);
  // Tiles past the limit get no number, so that blocks share the others evenly.
  const uint64_t pairLength = 2 * step.runLength;
  const uint32_t tilesPerPair = (smaller<uint64_t>(pairLength, step.limit) - 1) / kMergeTile + 1;
  for (uint32_t number = blockIndex();; number += blockCount()) {
    const uint32_t begin = number % tilesPerPair * kMergeTile;
    const uint64_t position = number / tilesPerPair * pairLength + begin;
    if (position >= step.count) return;
    const RunPair runs = runPairAround(step, position);
    const uint32_t length = smaller(runs.leftLength + runs.rightLength, step.limit);
    const uint32_t count = smaller(kMergeTile, length - begin);

    if (const uint32_t warp = threadIndex() / kWarpSize; warp < 2) {
      const uint32_t bound = takenFromLeft(step, runs, begin + warp * count);
      if (threadIndex() % kWarpSize == 0) leftBounds[warp] = bound;
    }
    syncBlock();
    const uint32_t leftBegin = runs.left + leftBounds[0];
    const uint32_t leftCount =
        leftBounds[1] < leftBounds[0] ? 0 : smaller(leftBounds[1] - leftBounds[0], count);
    const uint32_t rightBegin = runs.right + begin - leftBounds[0];
#pragma unroll
    for (uint32_t round = 0; round < kItemsPerThread; ++round) {
      const uint32_t i = round * kMergeThreads + threadIndex();
      const uint32_t source = i < leftCount ? leftBegin + i : rightBegin + (i - leftCount);
      if (i < count) tile.set(i, step.from.get(source));
    }
    syncBlock();
    mergeInTile(step.keys, tile, 0, leftCount, count);
    if (poller.blockShouldStop()) return;
    for (uint32_t i = threadIndex(); i < count; i += kMergeThreads) {
      step.to.set(position + i, tile.get(i));
    }
  }
}

/// Collects the items that beat the last of the block's best so far, and sorts them when the tile
/// is half full. Input in random order needs very few such sorts.
KILN_KERNEL(kilnSelectFirst, kSelectThreads, 2) {
  constexpr uint32_t kCapacity = kSelectThreads * kItemsPerThread;
  constexpr uint32_t kBatch = kCapacity / 2;
  static_assert(kMaxSelected <= kBatch / 2);
  KILN_SHARED Tile<kCapacity> tile;
  KILN_SHARED uint32_t cursor;
  if (threadIndex() == 0) cursor = 0;
  if (hasFailed(step)) return;
  Poller poller(step);

  uint32_t count = 0;
  bool hasBound = false;
  const uint64_t end = uint64_t{step.count} * (blockIndex() + 1) / blockCount();
  for (uint64_t begin = uint64_t{step.count} * blockIndex() / blockCount(); begin < end;
       begin += kBatch) {
    Item items[kBatch / kSelectThreads];
#pragma unroll
    for (uint32_t i = 0; i < kBatch / kSelectThreads; ++i) {
      const uint32_t index = smaller(begin + i * kSelectThreads + threadIndex(), end - 1);
      items[i] = step.from.rows != nullptr ? step.from.get(index) : step.keys.item(index);
    }
#pragma unroll
    for (uint32_t i = 0; i < kBatch / kSelectThreads; ++i) {
      const bool keep = begin + i * kSelectThreads + threadIndex() < end &&
                        (!hasBound || step.keys.less(items[i], tile.get(step.limit - 1)));
      if (keep) tile.set(__atomic_fetch_add(&cursor, 1, __ATOMIC_RELAXED), items[i]);
      count += countInBlock(keep);
    }
    if (count > kBatch || begin + kBatch >= end) {
      if (threadIndex() == 0) cursor = step.limit;
      if (!sortTile(step.keys, tile, count, poller)) return;
      count = step.limit;
      hasBound = true;
    } else if (poller.blockShouldStop()) {
      return;
    }
  }
  for (uint32_t i = threadIndex(); i < step.limit; i += kSelectThreads) {
    step.to.set(i * blockCount() + blockIndex(), tile.get(i));
  }
}

}  // namespace kiln::sorting
