#pragma once

#include <span>
#include <vector>

#include "QueryEngine/Device/Sort/Sorters.h"

namespace kiln::sorting {

/// Sampled rows that cut a sort on the host into even buckets, however skewed the keys are.
class Splitters {
 public:
  Splitters(const Job& job, size_t mostBuckets);

  size_t buckets() const { return holdsOneKey_.size(); }
  /// Whether all rows of a bucket tie. Such a bucket may have any size.
  bool holdsOneKey(size_t bucket) const { return holdsOneKey_[bucket] != 0; }
  /// Sets the bucket of each item.
  void classify(std::span<const Item> batch, uint16_t* buckets) const;

 private:
  void isolateCommonWords();
  void makeDirectory();
  size_t cellOf(uint64_t word) const;

  const Keys& keys_;
  bool wordsDecide_;
  std::vector<Item> splitters_;  ///< The last item that each bucket may have.
  std::vector<uint8_t> holdsOneKey_;

  std::vector<uint64_t>
      words_;  ///< Of the splitters, and as many of the greatest as a search needs.
  /// The words from the first splitter's to the last's are cut into even cells, and this has how
  /// many splitters come before each.
  std::vector<uint16_t> directory_;
  uint64_t least_ = 0;
  uint64_t greatest_ = 0;
  int cellBits_ = 0;
  int steps_ = 0;  ///< Of a search within a cell.
};

}  // namespace kiln::sorting
