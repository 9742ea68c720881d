#pragma once

#include "QueryEngine/Device/Sort/Block.cuh"
#include "QueryEngine/Device/Sort/Kernels.h"

// A radix sort, least significant digit first, for keys that are all words. Blocks never wait for
// each other: each counts its share of the items in one launch and moves it in a later one.

namespace kiln::sorting {

inline constexpr uint32_t kRadixWarps = kRadixThreads / kWarpSize;

struct Share {
  uint64_t begin;
  uint64_t end;
};

/// This block's items: whole tiles, but for the very last.
KILN_DEVICE Share shareOfBlock(const Step& step) {
  const uint64_t tiles = (uint64_t{step.count} + kRadixTile - 1) / kRadixTile;
  return {tiles * blockIndex() / step.shares * kRadixTile,
          smaller<uint64_t>(tiles * (blockIndex() + 1) / step.shares * kRadixTile, step.count)};
}

KILN_DEVICE uint32_t digitOf(const Step& step, uint64_t word) {
  return static_cast<uint32_t>(word >> step.bit) & ((1U << step.digitBits) - 1);
}

KILN_DEVICE uint32_t rowOf(const Step& step, uint64_t word) {
  return word & ((uint64_t{1} << step.rowBits) - 1);
}

struct Sums {
  uint32_t before;  ///< Of the threads before this one.
  uint32_t total;
};

KILN_DEVICE Sums sumOverBlock(uint32_t value) {
  KILN_SHARED uint32_t warpSums[kRadixWarps];
  const uint32_t lane = threadIndex() % kWarpSize;
  uint32_t inclusive = value;
#pragma unroll
  for (uint32_t distance = 1; distance < kWarpSize; distance *= 2) {
    const uint32_t other = valueOfLane(inclusive, (lane - distance) % kWarpSize);
    if (lane >= distance) inclusive += other;
  }
  syncBlock();  // The last call's sums have been read.
  if (lane == kWarpSize - 1) warpSums[threadIndex() / kWarpSize] = inclusive;
  syncBlock();
  Sums sums{inclusive - value, 0};
#pragma unroll
  for (uint32_t warp = 0; warp < kRadixWarps; ++warp) {
    if (warp < threadIndex() / kWarpSize) sums.before += warpSums[warp];
    sums.total += warpSums[warp];
  }
  return sums;
}

KILN_KERNEL(kilnLoadWords, kRadixThreads, 1) {
  if (hasFailed(step)) return;
  const uint64_t reference = step.keys.bitsFrom(step.bit, 0) << step.rowBits;
  Poller poller(step);
  uint64_t differing = 0;
  for (uint64_t i = blockIndex() * kRadixThreads + threadIndex(); i < step.count;
       i += blockCount() * kRadixThreads) {
    const uint32_t row = step.from.words != nullptr ? rowOf(step, step.from.words[i]) : i;
    const uint64_t word = step.keys.bitsFrom(step.bit, row) << step.rowBits;
    step.to.words[i] = word | row;
    differing |= word ^ reference;
    if (poller.threadShouldStop()) break;
  }
  uint64_t inWarp = 0;
  for (uint32_t bit = 0; bit < 64; ++bit) {
    if (lanesWhere((differing >> bit & 1) != 0) != 0) inWarp |= uint64_t{1} << bit;
  }
  if (threadIndex() % kWarpSize == 0) __atomic_fetch_or(step.differing, inWarp, __ATOMIC_RELAXED);
}

KILN_KERNEL(kilnCountDigits, kRadixThreads, 1) {
  KILN_SHARED uint32_t counts[kDigits];
  counts[threadIndex()] = 0;
  if (hasFailed(step)) return;
  Poller poller(step);
  const Share share = shareOfBlock(step);
  for (uint64_t first = share.begin + threadIndex(); first < share.end; first += kRadixTile) {
    uint64_t words[kRadixItemsPerThread];
#pragma unroll
    for (uint32_t i = 0; i < kRadixItemsPerThread; ++i) {
      words[i] = step.from.words[smaller(first + i * kRadixThreads, share.end - 1)];
    }
#pragma unroll
    for (uint32_t i = 0; i < kRadixItemsPerThread; ++i) {
      if (first + i * kRadixThreads >= share.end) continue;
      __atomic_fetch_add(&counts[digitOf(step, words[i])], 1, __ATOMIC_RELAXED);
    }
    if (poller.threadShouldStop()) break;
  }
  syncBlock();
  step.counts[threadIndex() * step.shares + blockIndex()] = counts[threadIndex()];
}

KILN_KERNEL(kilnScanCounts, kRadixThreads, 1) {
  if (hasFailed(step)) return;
  for (uint32_t digit = blockIndex(); digit < kDigits; digit += blockCount()) {
    uint32_t* counts = step.counts + digit * step.shares;
    uint32_t total = 0;
    for (uint32_t first = 0; first < step.shares; first += kRadixThreads) {
      const uint32_t share = first + threadIndex();
      const Sums sums = sumOverBlock(share < step.shares ? counts[share] : 0);
      if (share < step.shares) counts[share] = total + sums.before;
      total += sums.total;
    }
    if (threadIndex() == 0) step.counts[kDigits * step.shares + digit] = total;
  }
}

/// Adds the warp's digits to its `counts`, and returns how many equal ones came before this lane's.
KILN_DEVICE uint32_t rankInWarp(uint32_t digit, uint32_t* counts) {
  uint32_t peers = kAllLanes;
#pragma unroll
  for (uint32_t bit = 0; bit < kDigitBits; ++bit) {
    const bool isSet = (digit >> bit & 1) != 0;
    const uint32_t lanes = lanesWhere(isSet);
    peers &= isSet ? lanes : ~lanes;
  }
  const uint32_t earlierPeers = peers & ((1U << threadIndex() % kWarpSize) - 1);
  const uint32_t before = counts[digit];
  syncWarp();
  if (earlierPeers == 0) counts[digit] = before + __builtin_popcount(peers);
  syncWarp();
  return before + __builtin_popcount(earlierPeers);
}

/// Orders each tile in shared memory first, so that neighbouring threads write neighbouring items.
/// Thread d keeps the books of digit d.
KILN_KERNEL(kilnScatterDigits, kRadixThreads, 3) {
  KILN_SHARED uint64_t tile[kRadixTile];
  KILN_SHARED uint32_t warpCounts[kRadixWarps][kDigits];
  KILN_SHARED uint32_t tileToOutput[kDigits];
  if (hasFailed(step)) return;
  Poller poller(step);
  const uint32_t thread = threadIndex();
  uint32_t* counts = warpCounts[thread / kWarpSize];
  uint32_t output = sumOverBlock(step.counts[kDigits * step.shares + thread]).before +
                    step.counts[thread * step.shares + blockIndex()];

  const Share share = shareOfBlock(step);
  for (uint64_t begin = share.begin; begin < share.end; begin += kRadixTile) {
    const uint32_t count = smaller<uint64_t>(kRadixTile, share.end - begin);
    const uint32_t lane = thread % kWarpSize;
    uint64_t items[kRadixItemsPerThread];
#pragma unroll
    for (uint32_t i = 0; i < kRadixItemsPerThread; ++i) {
      // Padding has the greatest digit that this pass can see, so it stays at the tile's end.
      const uint32_t index = (thread - lane) * kRadixItemsPerThread + i * kWarpSize + lane;
      items[i] = index < count ? step.from.words[begin + index] : ~uint64_t{0};
    }
    for (uint32_t digit = lane; digit < kDigits; digit += kWarpSize) counts[digit] = 0;
    syncWarp();
    uint32_t ranks[kRadixItemsPerThread];
#pragma unroll
    for (uint32_t i = 0; i < kRadixItemsPerThread; ++i) {
      ranks[i] = rankInWarp(digitOf(step, items[i]), counts);
    }
    if (poller.blockShouldStop()) return;

    uint32_t inTile = 0;
    for (const auto& ofWarp : warpCounts) inTile += ofWarp[thread];
    uint32_t position = sumOverBlock(inTile).before;
    tileToOutput[thread] = output - position;
    output += inTile;
    for (auto& ofWarp : warpCounts) {
      const uint32_t inWarp = ofWarp[thread];
      ofWarp[thread] = position;
      position += inWarp;
    }
    syncBlock();

#pragma unroll
    for (uint32_t i = 0; i < kRadixItemsPerThread; ++i) {
      tile[counts[digitOf(step, items[i])] + ranks[i]] = items[i];
    }
    syncBlock();
#pragma unroll 4
    for (uint32_t i = thread; i < count; i += kRadixThreads) {
      const uint64_t item = tile[i];
      const uint32_t place = tileToOutput[digitOf(step, item)] + i;
      if (step.to.words != nullptr) {
        step.to.words[place] = item;
      } else {
        step.to.rows[place] = rowOf(step, item);
      }
    }
  }
}

}  // namespace kiln::sorting
