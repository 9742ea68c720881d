#include "QueryEngine/Storage/MergedDictionary.h"

#include <array>
#include <atomic>
#include <string_view>

#include <algorithm>
#include <numeric>
#include "QueryEngine/Storage/StringDraft.h"
#include "QueryEngine/Storage/StringKey.h"
#include "Shared/Forced.h"

namespace kiln {
namespace {

/// A set of the sources' strings that many threads fill at once. A slot is 0, or holds some bits
/// of a hash, a source's number plus one, and a row of that source.
class StringSet {
 public:
  static constexpr int kFieldBits = 26;
  static constexpr uint64_t kFieldMask = (uint64_t{1} << kFieldBits) - 1;

  StringSet(std::span<const Segment* const> sources, uint64_t expected)
      : sources_(sources), slots_(std::bit_ceil(3 * expected + 64)) {}

  /// Sets the slot of each valid row of a source; false if the set became too full.
  bool addSource(size_t source, std::span<uint32_t> slots) {
    constexpr size_t kAhead = 32;
    const Segment& strings = *sources_[source];
    std::array<uint64_t, kAhead> hashes{};
    for (uint64_t first = 0; first < strings.rows; first += kAhead) {
      const size_t count = std::min(kAhead, strings.rows - first);
      for (size_t i = 0; i < count; ++i) {
        hashes[i] = StringKey(strings.stringAt(first + i)).hash();
        __builtin_prefetch(&slots_[hashes[i] & (slots_.size() - 1)]);
      }
      for (size_t i = 0; i < count; ++i) {
        if (!strings.isValid(first + i)) continue;
        const std::optional<uint32_t> slot = add(source, first + i, hashes[i]);
        if (!slot) return false;
        slots[first + i] = *slot;
      }
    }
    return true;
  }

  size_t capacity() const { return slots_.size(); }
  bool isUsed(size_t slot) const { return slots_[slot].load(std::memory_order_relaxed) != 0; }
  std::string_view at(size_t slot) const {
    const uint64_t held = slots_[slot].load(std::memory_order_relaxed);
    return sources_[((held >> kFieldBits) & kFieldMask) - 1]->stringAt(held & kFieldMask);
  }

 private:
  std::optional<uint32_t> add(size_t source, uint64_t row, uint64_t hash) {
    constexpr size_t kMaxProbes = 512;
    const uint64_t tag = hash >> (2 * kFieldBits);
    const uint64_t mine = ((tag << kFieldBits | (source + 1)) << kFieldBits) | row;
    for (size_t probe = 0; probe < kMaxProbes; ++probe) {
      const size_t slot = (hash + probe) & (slots_.size() - 1);
      uint64_t held = slots_[slot].load(std::memory_order_relaxed);
      if (held == 0 && slots_[slot].compare_exchange_strong(held, mine)) return slot;
      if (held >> (2 * kFieldBits) == tag && at(slot) == sources_[source]->stringAt(row)) {
        return slot;
      }
    }
    return std::nullopt;
  }

  std::span<const Segment* const> sources_;
  std::vector<std::atomic<uint64_t>> slots_;
};

struct Entry {
  std::string_view text;
  uint32_t slot = 0;
  uint32_t run = 0;
};

/// A sample sort, so that each run is sorted once and within a cache.
void sortEntries(std::vector<Entry>& entries, const LoadContext& workers) {
  constexpr size_t kRunEntries = 4096;
  constexpr size_t kSamplesOfRun = 8;
  const size_t runs = entries.size() / kRunEntries + 1;
  std::vector<std::string_view> sample;  // The entries are in the order of their hashes.
  for (size_t i = 0; i < (runs - 1) * kSamplesOfRun; ++i) sample.push_back(entries[i].text);
  std::ranges::sort(sample);
  std::vector<std::string_view> bounds;
  for (size_t i = kSamplesOfRun / 2; i < sample.size(); i += kSamplesOfRun)
    bounds.push_back(sample[i]);

  workers.forEachRange(entries.size(), [&](uint64_t begin, uint64_t end) {
    constexpr size_t kAhead = 8;
    for (uint64_t i = begin; i < end; ++i) {
      __builtin_prefetch(entries[std::min(i + kAhead, end - 1)].text.data());
      entries[i].run = std::ranges::upper_bound(bounds, entries[i].text) - bounds.begin();
    }
  });
  std::vector<size_t> ends(runs + 1);
  for (const Entry& entry : entries) ++ends[entry.run + 1];
  std::partial_sum(ends.begin(), ends.end(), ends.begin());
  std::vector<Entry> sorted(entries.size());
  for (const Entry& entry : entries) sorted[ends[entry.run]++] = entry;
  workers.forEach(runs, [&](size_t run) {
    std::ranges::sort(sorted.data() + (run == 0 ? 0 : ends[run - 1]), sorted.data() + ends[run], {},
                      &Entry::text);
  });
  entries = std::move(sorted);
}

Segment storeEntries(const std::vector<Entry>& entries, const LoadContext& workers) {
  std::vector<uint64_t> offsets{0};
  uint64_t longest = 0;
  for (const Entry& entry : entries) {
    offsets.push_back(offsets.back() + entry.text.size());
    longest = std::max<uint64_t>(longest, entry.text.size());
  }
  Segment flat = allocateFlat(entries.size(), offsets.back(), workers);
  flat.statistics.maxBytes = longest;
  flat.statistics.distinct = static_cast<double>(entries.size());
  pack(offsets, 0, 1, flat.encoding.width, flat.values.get());
  workers.forEachRange(entries.size(), [&](uint64_t begin, uint64_t end) {
    for (uint64_t i = begin; i < end; ++i) {
      std::ranges::copy(entries[i].text, static_cast<char*>(flat.bytes.get()) + offsets[i]);
    }
  });
  return flat;
}

}  // namespace

bool dictionaryPays(const Segment& whole, const LoadContext& workers) {
  constexpr uint64_t kSmallTableRows = uint64_t{1} << 17;
  constexpr uint64_t kMaxEntries = uint64_t{1} << 22;
  constexpr uint64_t kMinRowsPerEntry = 4;
  constexpr uint64_t kSmallTableBytes = uint64_t{32} << 20;
  const auto expected = static_cast<uint64_t>(whole.statistics.distinct);
  return !isForced(Forced::PlainStrings) &&
         ((!workers.isBrief && whole.rows <= kSmallTableRows &&
           whole.statistics.totalBytes <= kSmallTableBytes) ||
          expected <= std::min(kMaxEntries, whole.rows / kMinRowsPerEntry));
}

std::optional<MergedDictionary> mergeDictionary(std::span<const Segment* const> sources,
                                                uint64_t expected, const LoadContext& workers) {
  const auto tooLong = [](const Segment* source) { return source->rows > StringSet::kFieldMask; };
  if (sources.size() >= StringSet::kFieldMask || std::ranges::any_of(sources, tooLong)) return {};

  MergedDictionary merged;
  merged.codes.resize(sources.size());
  StringSet set(sources, expected);
  std::atomic<bool> fits = true;
  workers.forEach(sources.size(), [&](size_t source) {
    if (!fits) return;
    merged.codes[source].resize(sources[source]->rows);
    if (!set.addSource(source, merged.codes[source])) fits = false;
  });
  if (!fits) return std::nullopt;

  std::vector<Entry> entries;
  for (uint32_t slot = 0; slot < set.capacity(); ++slot) {
    if (set.isUsed(slot)) entries.push_back({set.at(slot), slot});
  }
  if (entries.empty()) entries.push_back({"", 0});
  sortEntries(entries, workers);
  merged.entries = std::make_shared<Segment>(storeEntries(entries, workers));

  std::vector<uint32_t> codeOfSlot(set.capacity());
  for (uint32_t code = 0; code < entries.size(); ++code) codeOfSlot[entries[code].slot] = code;
  workers.forEach(sources.size(), [&](size_t source) {
    for (uint32_t& code : merged.codes[source]) code = codeOfSlot[code];
  });
  return merged;
}

}  // namespace kiln
