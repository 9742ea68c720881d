#include "QueryEngine/Storage/Distinct.h"

#include <array>
#include <atomic>
#include <cmath>
#include <numbers>
#include <utility>
#include <vector>

#include "QueryEngine/Storage/StringKey.h"

namespace kiln {
namespace {

/// Equal values have equal keys. That of a narrow integer or a code is what is stored.
void readKeys(const Segment& segment, uint64_t first, std::span<uint64_t> keys) {
  const auto fill = [&](const auto& keyOf) {
    for (size_t i = 0; i < keys.size(); ++i) keys[i] = keyOf(first + i);
  };
  if (segment.encoding.kind == Encoding::Kind::Flat) {
    fill([&](uint64_t row) { return StringKey(segment.stringAt(row)).hash(); });
  } else if (segment.encoding.kind == Encoding::Kind::Floating) {
    const auto read = [keys, values = segment.addressOf(first)]<typename Real>(Real) {
      for (size_t i = 0; i < keys.size(); ++i) keys[i] = floatingKey(loadAt<Real>(values, i));
    };
    vectorized([&] { segment.encoding.width == 4 ? read(float{}) : read(double{}); });
  } else if (segment.encoding.width == 16) {
    const void* words = segment.values.get();
    fill([&](uint64_t row) {
      return loadAt<uint64_t>(words, 2 * row) + mixKey(loadAt<uint64_t>(words, 2 * row + 1));
    });
  } else {
    unpack(segment.addressOf(first), segment.encoding.width, 0, 1, keys);
  }
}

/// Hands over the keys of the valid rows of [begin, end), a block at a time.
void forEachKeyBlock(const Segment& segment, uint64_t begin, uint64_t end,
                     FunctionRef<void(std::span<const uint64_t>)> visit) {
  std::array<uint64_t, kBlockRows> keys;
  for (uint64_t first = begin; first < end; first += kBlockRows) {
    const size_t count = std::min(kBlockRows, end - first);
    readKeys(segment, first, {keys.data(), count});
    size_t kept = count;
    if (segment.validity) {
      kept = 0;
      for (size_t i = 0; i < count; ++i) {
        keys[kept] = keys[i];
        kept += segment.isValid(first + i) ? 1 : 0;
      }
    }
    visit({keys.data(), kept});
  }
}

/// HyperLogLog.
class Sketch {
 public:
  void add(std::span<const uint64_t> keys) {
    vectorized([keys, ranks = ranks_.data()] {
      for (const uint64_t key : keys) {
        const auto [slot, rank] = SketchEntry(key);
        if (rank > ranks[slot]) [[unlikely]]
          ranks[slot] = rank;
      }
    });
  }

  void merge(const Sketch& other) {
    for (size_t i = 0; i < ranks_.size(); ++i) ranks_[i] = std::max(ranks_[i], other.ranks_[i]);
  }

  double estimate(uint64_t most) const { return estimateFromRanks(ranks_, most); }

 private:
  std::array<uint8_t, SketchEntry::kSlots> ranks_{};
};

struct Steps {
  uint64_t up = 0;
  uint64_t down = 0;
};

/// Compares each row of [begin, end) with the one before it.
template <typename Stored>
Steps countSteps(const void* values, uint64_t begin, uint64_t end) {
  uint32_t up = 0;
  uint32_t down = 0;
  for (uint64_t row = std::max<uint64_t>(begin, 1); row < end; ++row) {
    const auto before = loadAt<Stored>(values, row - 1);
    const auto value = loadAt<Stored>(values, row);
    up += value > before ? 1 : 0;
    down += value < before ? 1 : 0;
  }
  return {up, down};
}

/// Returns how many of the bits were not set yet.
int addToWord(uint64_t& shared, uint64_t bits) {
  const std::atomic_ref word(shared);
  if ((bits & ~word.load(std::memory_order_relaxed)) == 0) return 0;
  return std::popcount(bits & ~word.fetch_or(bits, std::memory_order_relaxed));
}

uint64_t setBits(uint64_t* bitmap, std::span<const uint64_t> keys, uint64_t lowest) {
  uint64_t added = 0;
  for (const uint64_t key : keys) {
    added += addToWord(bitmap[(key - lowest) / 64], uint64_t{1} << ((key - lowest) % 64));
  }
  return added;
}

using Partitions = std::vector<std::vector<uint64_t>>;

/// Whether a hash occurs twice in one partition, over all the tasks that filled it.
bool hasRepeat(const std::vector<Partitions>& tasks, size_t partition) {
  size_t count = 0;
  for (const Partitions& task : tasks) count += task[partition].size();
  // The hashes of a partition share their highest bit, so no hash looks like an empty slot.
  const uint64_t empty = partition < tasks.front().size() / 2 ? UINT64_MAX : 0;
  std::vector<uint64_t> slots(std::bit_ceil(2 * count + 1), empty);
  const size_t mask = slots.size() - 1;
  for (const Partitions& task : tasks) {
    for (const uint64_t hash : task[partition]) {
      size_t i = (hash >> 16) & mask;
      for (; slots[i] != empty; i = (i + 1) & mask) {
        if (slots[i] == hash) return true;
      }
      slots[i] = hash;
    }
  }
  return false;
}

}  // namespace

double estimateFromRanks(std::span<const uint8_t> ranks, uint64_t most) {
  std::array<uint32_t, 65> counts{};
  for (const uint8_t rank : ranks) ++counts[rank];
  double sum = 0;
  for (size_t rank = counts.size(); rank-- > 0;) sum = sum / 2 + counts[rank];
  constexpr double kSize = SketchEntry::kSlots;
  double estimate = kSize * kSize / (2 * std::numbers::ln2 * sum);
  // While many slots are empty, their number says more.
  if (estimate < 3 * kSize && counts[0] > 0) estimate = kSize * std::log(kSize / counts[0]);
  return std::min(std::round(estimate), static_cast<double>(most));
}

double estimateDistinct(std::span<const Segment* const> segments, const LoadContext& workers) {
  std::vector<std::pair<const Segment*, uint64_t>> tasks;
  for (const Segment* segment : segments) {
    for (uint64_t row = 0; row < segment->rows; row += LoadContext::kTaskRows)
      tasks.emplace_back(segment, row);
  }
  uint64_t values = 0;
  for (const Segment* segment : segments) values += segment->validRows();
  Sketch total;
  std::mutex mutex;
  const auto addEach = [&](size_t first, size_t stride) {
    workers.forEach((tasks.size() - first + stride - 1) / stride, [&](size_t i) {
      const auto [segment, begin] = tasks[first + i * stride];
      // Starting from what is known leaves few registers to change.
      std::unique_lock lock(mutex);
      Sketch sketch = total;
      lock.unlock();
      forEachKeyBlock(*segment, begin, std::min(segment->rows, begin + LoadContext::kTaskRows),
                      [&](auto keys) { sketch.add(keys); });
      lock.lock();
      total.merge(sketch);
    });
    return total.estimate(values);
  };

  // Of one long column, each round doubles the rows, until those bring next to no new value.
  constexpr size_t kFewestTasks = 16;
  constexpr double kLeastGrowth = 1.01;
  size_t stride =
      segments.size() == 1 ? std::bit_floor(std::max<size_t>(tasks.size() / kFewestTasks, 1)) : 1;
  for (double known = addEach(0, stride); stride > 1; stride /= 2) {
    const double before = std::exchange(known, addEach(stride / 2, stride));
    if (known < kLeastGrowth * before) break;
  }
  return total.estimate(values);
}

std::optional<uint64_t> countIfSorted(const Segment& segment, const LoadContext& workers) {
  if (segment.statistics.nulls > 0) return std::nullopt;
  std::atomic<uint64_t> distinct = segment.rows > 0 ? 1 : 0;
  std::atomic<bool> sorted = true;
  workers.forEachRange(segment.rows, [&](uint64_t begin, uint64_t end) {
    if (!sorted) return;
    const auto count = [&]<typename Stored>(Stored) {
      return vectorized([&] { return countSteps<Stored>(segment.values.get(), begin, end); });
    };
    const int width = segment.encoding.width;
    const Steps steps = width == 16 ? count(UInt128{}) : visitWidth(width, count);
    distinct += steps.up;
    if (steps.down > 0) sorted = false;
  });
  return sorted ? std::optional(distinct.load()) : std::nullopt;
}

std::optional<DenseKeys> denseKeysOf(const Segment& segment, uint64_t maxBits) {
  const Encoding& encoding = segment.encoding;
  const Range& range = segment.statistics.range;
  const auto step = static_cast<UInt128>(encoding.step);
  if (encoding.kind != Encoding::Kind::Integer || range.span() / step >= maxBits) return {};
  return DenseKeys{static_cast<uint64_t>(Range{encoding.base, range.min}.span() / step),
                   static_cast<uint64_t>(range.span() / step) + 1};
}

std::optional<uint64_t> countIfDense(const Segment& segment, uint64_t maxBits,
                                     const LoadContext& workers) {
  const std::optional<DenseKeys> dense = denseKeysOf(segment, maxBits);
  if (!dense) return std::nullopt;
  const auto [lowest, possible] = *dense;
  std::vector<uint64_t> bitmap(wordsForBits(possible));
  std::atomic<uint64_t> distinct = 0;
  workers.forEachRange(segment.rows, [&](uint64_t begin, uint64_t end) {
    if (distinct == possible) return;
    uint64_t added = 0;
    if (bitmap.size() > (end - begin) / 4) {
      forEachKeyBlock(segment, begin, end,
                      [&](auto keys) { added += setBits(bitmap.data(), keys, lowest); });
    } else {  // Threads would fight over the cache lines of so small a bitmap.
      std::vector<uint64_t> own(bitmap.size());
      forEachKeyBlock(segment, begin, end, [words = own.data(), lowest](auto keys) {
        for (const uint64_t key : keys)
          words[(key - lowest) / 64] |= uint64_t{1} << ((key - lowest) % 64);
      });
      for (size_t i = 0; i < own.size(); ++i) added += addToWord(bitmap[i], own[i]);
    }
    distinct += added;
  });
  return distinct.load();
}

std::optional<bool> uniqueByCount(const Type& type, const Segment& whole, bool distinctIsExact) {
  const auto values = static_cast<double>(whole.validRows());
  if (values <= 1) return true;
  if (type.id() == TypeId::Interval) return false;  // A month equals 30 days.
  if (distinctIsExact) return whole.statistics.distinct == values;
  // Far beyond the estimate's error, which for a handful of values is a few collisions.
  if (whole.statistics.distinct + 4 < 0.94 * values) return false;
  return std::nullopt;
}

bool hashesDiffer(const Segment& segment, const LoadContext& workers) {
  if (segment.rows == 0) return true;
  // Partitions small enough for a core's cache, but few enough to write to all at once.
  const int bits = std::clamp(bitWidth(segment.rows / 32768), 1, 11);
  const size_t partitions = size_t{1} << bits;
  const uint64_t taskRows = std::max(LoadContext::kTaskRows, segment.rows / 128);
  std::vector<Partitions> tasks((segment.rows - 1) / taskRows + 1, Partitions(partitions));
  workers.forEach(tasks.size(), [&](size_t task) {
    const uint64_t begin = task * taskRows;
    const uint64_t end = std::min(segment.rows, begin + taskRows);
    for (auto& hashes : tasks[task]) hashes.reserve((end - begin) / partitions * 5 / 4);
    forEachKeyBlock(segment, begin, end, [&](auto keys) {
      for (const uint64_t key : keys) {
        const uint64_t hash = mixKey(key);
        tasks[task][hash >> (64 - bits)].push_back(hash);
      }
    });
  });
  std::atomic<bool> differ = true;
  workers.forEach(partitions, [&](size_t partition) {
    if (differ && hasRepeat(tasks, partition)) differ = false;
  });
  return differ;
}

}  // namespace kiln
