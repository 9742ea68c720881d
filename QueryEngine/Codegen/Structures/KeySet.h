#pragma once

#include "QueryEngine/Codegen/Structures/Bitmap.h"
#include "QueryEngine/Codegen/Tuples/StoredColumn.h"

namespace kiln {

/// The values of one key of a join's build side, with which scans drop rows early: a bitmap over a
/// dense range, or else a Bloom filter.
class KeySet {
 public:
  /// Whether keys with these facts can be held.
  static bool accepts(const Facts& facts);

  /// The keys that another structure sets in `bitmap`, as offsets from the least possible one.
  KeySet(Facts facts, const Bitmap& bitmap) : facts_(std::move(facts)), bitmap_(bitmap) {}
  /// A set to which each row of `writer` adds at most one key.
  KeySet(Kernel& writer, Facts facts, uint64_t maxBitmapBits);

  void add(Kernel& kernel, const SqlValue& key) const;

  bool isExact() const { return !bloomShift_; }
  /// A test that a column's value may be in the set, if the two can be compared as stored.
  std::optional<RowTest> test(Kernel& kernel, const StoredColumn& column) const;

 private:
  struct BloomBits {
    Value word;
    Value mask;
  };
  static BloomBits bloomBits(Kernel& kernel, Slot shift, const Value& key);

  Facts facts_;
  Bitmap bitmap_;
  std::optional<Slot> bloomShift_;
};

}  // namespace kiln
