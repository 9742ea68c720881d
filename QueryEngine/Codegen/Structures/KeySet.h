#pragma once

#include "QueryEngine/Codegen/Structures/Bitmap.h"
#include "QueryEngine/Codegen/Tuples/StoredColumn.h"

namespace kiln {

/// The values of one key of a join's build side, with which scans drop rows early: a bitmap over a
/// dense range, or else a Bloom filter. A large bitmap with few keys is also folded into a small
/// one, which stays in the fastest cache and spares most rows the access to the large one.
class KeySet {
 public:
  /// Whether keys with these facts can be held.
  static bool accepts(const Facts& facts);

  /// Each emits the addition of `key` to a new set. The first takes a `bitmap` in which another
  /// structure sets the keys, as offsets from the least possible one.
  KeySet(PipelineBuilder& writer, const SqlValue& key, double estimatedKeys, const Bitmap& bitmap);
  KeySet(PipelineBuilder& writer, const SqlValue& key, double estimatedKeys,
         uint64_t maxBitmapBits);

  bool isExact() const { return !bloomShift_; }
  /// Tests that a column's value may be in the set: none unless the two can be compared as stored.
  std::vector<RowTest> tests(PipelineBuilder& kernel, const StoredColumn& column,
                             uint64_t rows) const;
  /// For the host: whether a set has a key in a range.
  using Copy = std::function<bool(const Range&)>;
  /// What fetches that once the set is built; empty unless it is a small bitmap.
  std::function<Copy(Frame&)> fetcher() const;

 private:
  struct BloomBits {
    Value word;
    Value mask;
  };
  static BloomBits bloomBits(PipelineBuilder& kernel, Slot shift, const Value& key);

  /// Whether the host can afford to read the set in each run.
  bool isSmallBitmap() const;
  RowTest testOfRange(PipelineBuilder& kernel, const StoredColumn& column) const;

  void addToBloomFilter(PipelineBuilder& writer, const SqlValue& key);
  void addToFolded(PipelineBuilder& writer, const SqlValue& key, double estimatedKeys);

  Facts facts_;
  Bitmap bitmap_;
  uint64_t foldedBits_ = 0;
  Bitmap folded_;
  std::optional<Slot> foldMask_;
  std::optional<Slot> bloomShift_;
};

}  // namespace kiln
