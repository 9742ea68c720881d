#include "QueryEngine/Device/Sort/Splitters.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <random>

namespace kiln::sorting {

Splitters::Splitters(const Job& job, size_t mostBuckets)
    : keys_(job.keys), wordsDecide_(keys_.prefixDecides()) {
  constexpr size_t kSamplesPerBucket = 16;
  std::minstd_rand random;  // NOLINT(*-msc*,*-random-generator-seed): any spread will do.
  std::uniform_int_distribution<uint32_t> anyRow(0, job.rows - 1);
  std::vector<Item> samples(mostBuckets * kSamplesPerBucket);
  for (Item& sample : samples) sample = keys_.item(anyRow(random));
  std::ranges::sort(samples, orderOf(keys_));
  for (size_t i = 1; i < mostBuckets; ++i) splitters_.push_back(samples[i * kSamplesPerBucket]);
  if (wordsDecide_) isolateCommonWords();
  holdsOneKey_.resize(splitters_.size() + 1);
  makeDirectory();
}

/// A word that several splitters have gets a bucket to itself.
void Splitters::isolateCommonWords() {
  std::vector<Item> kept;
  for (auto next = splitters_.begin(); next != splitters_.end();) {
    const uint64_t word = next->word;
    const auto end = std::ranges::upper_bound(splitters_, word, {}, &Item::word);
    const auto followsLast = [&] {
      return kept.empty() ? word == 0 : kept.back().word == word - 1;
    };
    if (end - next > 1 && !followsLast()) kept.push_back({word - 1, 0});
    holdsOneKey_.resize(kept.size());
    holdsOneKey_.push_back(followsLast() ? 1 : 0);
    kept.push_back(*next);
    next = end;
  }
  splitters_ = std::move(kept);
}

void Splitters::makeDirectory() {
  least_ = splitters_.front().word;
  greatest_ = splitters_.back().word;
  const int directoryBits = std::bit_width(splitters_.size()) + 3;
  cellBits_ = std::max(std::bit_width(greatest_ - least_) - directoryBits, 0);
  directory_.resize(cellOf(greatest_) + 1);
  for (const Item& splitter : splitters_) {
    words_.push_back(splitter.word);
    ++directory_[cellOf(splitter.word)];
  }
  steps_ = std::bit_width(std::ranges::max(directory_));
  std::exclusive_scan(directory_.begin(), directory_.end(), directory_.begin(), uint16_t{0});
  words_.resize(words_.size() + (size_t{1} << steps_), UINT64_MAX);
}

size_t Splitters::cellOf(uint64_t word) const {
  return (std::min(std::max(word, least_), greatest_) - least_) >> cellBits_;
}

/// The searches advance together and by word alone, so that none waits for a load or mispredicts a
/// branch.
void Splitters::classify(std::span<const Item> batch, uint16_t* buckets) const {
  for (size_t i = 0; i < batch.size(); ++i) buckets[i] = directory_[cellOf(batch[i].word)];
  for (int bit = steps_ - 1; bit >= 0; --bit) {
    const uint64_t* const words = words_.data() + ((1 << bit) - 1);
    for (size_t i = 0; i < batch.size(); ++i) {
      buckets[i] += static_cast<uint16_t>(words[buckets[i]] < batch[i].word) << bit;
    }
  }
  if (wordsDecide_) return;
  for (size_t i = 0; i < batch.size(); ++i) {
    const auto next = splitters_.begin() + buckets[i];
    if (next == splitters_.end() || next->word != batch[i].word) continue;
    buckets[i] += std::lower_bound(next, splitters_.end(), batch[i], orderOf(keys_)) - next;
  }
}

}  // namespace kiln::sorting
