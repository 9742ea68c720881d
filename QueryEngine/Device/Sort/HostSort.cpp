// Sampled splitters cut the rows into even buckets, however skewed the keys are, and each thread
// radix-sorts one bucket at a time in its cache.

#include <algorithm>
#include <array>
#include <bit>
#include <memory>
#include <numeric>
#include <utility>
#include <vector>

#include "QueryEngine/Device/Sort/Sorters.h"
#include "QueryEngine/Device/Sort/Splitters.h"

namespace kiln::sorting {
namespace {

constexpr size_t kMaxSerialRows = 32768;
constexpr size_t kMinChunkRows = 8192;
constexpr size_t kMaxInsertionRows = 20;
constexpr size_t kMaxSelectedRows = 4096;
constexpr size_t kBucketRows = 32768;
constexpr size_t kMaxBuckets = 1024;
constexpr int kMaxDigitBits = 12;
constexpr uint32_t kBatchRows = 256;

using Items = std::span<Item>;

void writeRowNumbers(std::span<const Item> items, uint32_t* out) {
  std::ranges::transform(items, out, &Item::row);
}

/// Visits `Keys::item` of each row in batches, which are computed one key at a time.
void forEachBatch(const Job& job, uint32_t begin, uint32_t end, FunctionRef<void(Items)> visit) {
  std::array<Item, kBatchRows> storage;  // NOLINT(*-member-init): each batch is set before use.
  while (begin < end) {
    job.stop.check();
    const uint32_t count = std::min(kBatchRows, end - begin);
    const Items batch(storage.data(), count);
    for (uint32_t i = 0; i < count; ++i) batch[i] = {0, begin + i};
    for (uint32_t index = 0; index < job.keys.countInNumber; ++index) {
      const Key key = job.keys[index];
      const int32_t shift = key.lowestBit - job.keys.lowestPrefixBit();
      if (shift + key.bits <= 0) break;
      const int32_t up = std::max(shift, 0);
      const int32_t down = std::max(-shift, 0);
      if (key.lengths == nullptr) {
        for (Item& item : batch) item.word |= key.values[item.row] << up >> down;
      } else {
        for (Item& item : batch) item.word |= key.word(item.row) >> down;
      }
    }
    visit(batch);
    begin += count;
  }
}

/// Sorts items that are in row order, most significant digit first. Where all words of a range
/// are equal they are replaced by the next part of the keys.
class RadixSorter {
 public:
  RadixSorter(const Job& job, Items items)
      : job_(job), scratch_(std::make_unique_for_overwrite<Item[]>(items.size())) {
    add({items, job.keys.countInPrefix, 0});
  }

  void run() {
    while (!pending_.empty()) {
      job_.stop.check();
      const Range range = pending_.back();
      pending_.pop_back();
      uint64_t least = UINT64_MAX;
      uint64_t greatest = 0;
      for (const Item& item : range.items) {
        least = std::min(least, item.word);
        greatest = std::max(greatest, item.word);
      }
      if (least != greatest) {
        splitByDigit(range, least, std::bit_width(greatest - least));
      } else {
        loadNextWords(range);
      }
    }
  }

 private:
  struct Range {
    Items items;
    uint32_t nextKey;
    uint32_t nextByte;  ///< Of a string.
  };

  void add(const Range& range) {
    if (range.items.size() > kMaxInsertionRows) {
      pending_.push_back(range);
      return;
    }
    const Items items = range.items;
    for (size_t next = 1; next < items.size(); ++next) {
      const Item item = items[next];
      size_t hole = next;
      for (; hole > 0 && job_.keys.less(item, items[hole - 1]); --hole) {
        items[hole] = items[hole - 1];
      }
      items[hole] = item;
    }
  }

  void splitByDigit(const Range& range, uint64_t least, int differingBits) {
    const Items items = range.items;
    const int bits = std::min({differingBits, kMaxDigitBits, std::bit_width(items.size() / 2)});
    const size_t digits = size_t{1} << bits;
    const auto digit = [&](const Item& item) {
      return (item.word - least) >> (differingBits - bits);
    };
    std::fill_n(offsets_.begin(), digits, 0);
    for (const Item& item : items) ++offsets_[digit(item)];
    std::exclusive_scan(offsets_.begin(), offsets_.begin() + digits, offsets_.begin(), 0U);
    for (const Item& item : items) scratch_[offsets_[digit(item)]++] = item;
    std::copy_n(scratch_.get(), items.size(), items.begin());
    if (bits == differingBits && job_.keys.prefixDecides()) return;

    uint32_t begin = 0;
    for (const uint32_t end : std::span(offsets_).first(digits)) {
      if (end - begin > 1) add({items.subspan(begin, end - begin), range.nextKey, range.nextByte});
      begin = end;
    }
  }

  void loadNextWords(Range range) {
    constexpr uint32_t kStep = 7;  // A word's last byte tells how many of the string's are left.
    const uint32_t firstRow = range.items[0].row;
    if (range.nextByte > 0 && job_.keys[range.nextKey].lengths[firstRow] <= range.nextByte) {
      range = {range.items, range.nextKey + 1, 0};
    }
    if (range.nextKey == job_.keys.count) return;

    const Key key = job_.keys[range.nextKey];
    if (key.lengths == nullptr) {
      for (Item& item : range.items) item.word = key.values[item.row];
      add({range.items, range.nextKey + 1, 0});
      return;
    }
    for (Item& item : range.items) {
      const uint32_t left = key.lengths[item.row] - range.nextByte;
      item.word = leadingBytes(key.values[item.row] + range.nextByte, std::min(left, kStep)) |
                  std::min(left, kStep + 1);
      if (key.descending != 0) item.word = ~item.word;
    }
    // Only a string within 7 bytes of 4 GiB is affected by the cap, and that one has ended.
    add({range.items, range.nextKey, std::min(range.nextByte, UINT32_MAX - kStep) + kStep});
  }

  const Job& job_;
  std::unique_ptr<Item[]> scratch_;
  std::vector<Range> pending_;
  std::array<uint32_t, 1 << kMaxDigitBits> offsets_{};
};

/// Even shares of the rows, a few for each thread.
class Chunks {
 public:
  explicit Chunks(const Job& job)
      : job_(job),
        count_(std::clamp<size_t>(job.rows / kMinChunkRows, 1,
                                  size_t{4} * job.device.threadPool().threads())) {}

  size_t count() const { return count_; }

  void forEach(FunctionRef<void(size_t chunk)> task) const {
    job_.device.threadPool().parallelFor(count_, task);
  }

  void forEachBatchOf(size_t chunk, FunctionRef<void(Items)> visit) const {
    forEachBatch(job_, job_.rows * chunk / count_, job_.rows * (chunk + 1) / count_, visit);
  }

  template <typename Visit>
  void forEachItemOf(size_t chunk, Visit visit) const {
    forEachBatchOf(chunk, [&](Items batch) { std::ranges::for_each(batch, visit); });
  }

 private:
  const Job& job_;
  size_t count_;
};

void sortSerially(const Job& job, uint32_t* out) {
  std::vector<Item> items(job.rows);
  forEachBatch(job, 0, job.rows,
               [&](Items batch) { std::ranges::copy(batch, &items[batch[0].row]); });
  RadixSorter(job, items).run();
  writeRowNumbers(Items(items).first(job.limit), out);
}

/// Leaves the first `limit` items in no order, but for the last of them at the end.
void keepFirst(const Job& job, std::vector<Item>& items) {
  if (items.size() < job.limit) return;
  std::ranges::nth_element(items, items.begin() + job.limit - 1, orderOf(job.keys));
  items.resize(job.limit);
}

/// Each chunk collects the rows that beat the last of its best so far.
void selectFirst(const Job& job, uint32_t* out) {
  const Chunks chunks(job);
  std::vector<std::vector<Item>> best(chunks.count());
  chunks.forEach([&](size_t chunk) {
    std::vector<Item> items;
    std::optional<Item> bound;
    chunks.forEachItemOf(chunk, [&](const Item& item) {
      if (bound && !job.keys.less(item, *bound)) return;
      items.push_back(item);
      if (items.size() < size_t{2} * job.limit + 64) return;
      keepFirst(job, items);
      bound = items.back();
    });
    keepFirst(job, items);
    best[chunk] = std::move(items);
  });

  std::vector<Item> all;
  for (const auto& items : best) all.insert(all.end(), items.begin(), items.end());
  keepFirst(job, all);
  std::ranges::sort(all, orderOf(job.keys));
  writeRowNumbers(all, out);
}

void sortInBuckets(const Job& job, uint32_t* out) {
  ThreadPool& pool = job.device.threadPool();
  const size_t wanted = std::max<size_t>(job.rows / kBucketRows, size_t{2} * pool.threads());
  const Splitters splitters(job, std::min(wanted, kMaxBuckets));
  const size_t buckets = splitters.buckets();
  const Chunks chunks(job);

  const DeviceMemory bucketMemory = job.queue.allocate(job.rows * sizeof(uint16_t));
  auto* bucketOf = elementsOf<uint16_t>(bucketMemory);
  std::vector<std::vector<uint32_t>> cursors(chunks.count());
  chunks.forEach([&](size_t chunk) {
    cursors[chunk].resize(buckets);
    chunks.forEachBatchOf(chunk, [&](Items batch) {
      splitters.classify(batch, &bucketOf[batch[0].row]);
      for (const Item& item : batch) ++cursors[chunk][bucketOf[item.row]];
    });
  });

  // Counts become positions. Buckets that start past the limit are never filled.
  std::vector<uint32_t> starts = {0};
  for (size_t bucket = 0; starts.back() < job.limit; ++bucket) {
    uint32_t position = starts.back();
    for (auto& cursor : cursors) position += std::exchange(cursor[bucket], position);
    starts.push_back(position);
  }
  const size_t needed = starts.size() - 1;

  const DeviceMemory itemMemory = job.queue.allocate(starts.back() * sizeof(Item));
  auto* items = elementsOf<Item>(itemMemory);
  chunks.forEach([&](size_t chunk) {
    constexpr size_t kAheadBytes = 128;
    chunks.forEachItemOf(chunk, [&, next = cursors[chunk].data()](const Item& item) {
      const size_t bucket = bucketOf[item.row];
      if (bucket >= needed) return;
      const uint32_t position = next[bucket]++;
      if (!splitters.holdsOneKey(bucket)) {
        items[position] = item;
        __builtin_prefetch(reinterpret_cast<const char*>(items + position) + kAheadBytes, 1);
      } else if (position < job.limit) {
        out[position] = item.row;
      }
    });
  });

  pool.parallelFor(needed, [&](size_t bucket) {
    if (splitters.holdsOneKey(bucket)) return;
    const uint32_t start = starts[bucket];
    const Items share(items + start, items + starts[bucket + 1]);
    RadixSorter(job, share).run();
    writeRowNumbers(share.first(std::min<size_t>(share.size(), job.limit - start)), out + start);
  });
}

}  // namespace

DeviceMemory sortOnHost(const Job& job) {
  DeviceMemory result = job.queue.allocate(job.limit * sizeof(uint32_t));
  // After a kernel failed the keys may be unwritten, and no later kernel will read the result.
  if (job.queue.readControl().status != ControlBlock::kRunning) return result;

  auto* out = elementsOf<uint32_t>(result);
  if (job.limit <= kMaxSelectedRows && job.limit <= job.rows / 16) {
    selectFirst(job, out);
  } else if (job.rows <= kMaxSerialRows) {
    sortSerially(job, out);
  } else {
    sortInBuckets(job, out);
  }
  return result;
}

}  // namespace kiln::sorting
