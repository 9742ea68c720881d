#pragma once

#include "QueryEngine/Codegen/Tuples/Row.h"

namespace kiln {

/// The values of a join's or a grouping's key, each an integer, a code or a plain string.
using Key = std::vector<SqlValue>;

/// A value as part of a `Key`: equal exactly when SQL says so.
SqlValue keyPart(const SqlValue& value);

/// The key that `sources` give some rows on, if the target gains by prefetching for it in a table
/// of that size, which about `rowsHere` rows visit. For code that cannot go on `later`.
std::optional<Key> keyAhead(PipelineBuilder& kernel, std::span<const Lazy> sources,
                            double tableBytes, double rowsHere);

/// A bijection on kI64 whose high bits depend on all of the input.
Value mixBits(const Value& bits);

/// Packs, hashes and compares keys that have given facts. NULL is a value like any other here.
class KeyLayout {
 public:
  KeyLayout() = default;
  explicit KeyLayout(const Key& example);

  const std::vector<Facts>& parts() const { return parts_; }

  /// The number of possible keys, if that is below 2^64. Such keys can be packed.
  const std::optional<uint64_t>& domain() const { return domain_; }
  /// kI32 or kI64.
  IrType packedType() const;
  /// The key's own unsigned number, below `domain()`.
  Value pack(PipelineBuilder& kernel, const Key& key) const;
  Key unpack(PipelineBuilder& kernel, const Value& packed) const;

  /// A kI64 of which the high bits are best.
  Value hash(PipelineBuilder& kernel, const Key& key) const;
  /// Jumps to `different` unless the two are the same.
  static void requireEqual(PipelineBuilder& kernel, const Key& a, const Key& b, Label different);

  /// Brings a key with other facts into this layout, or jumps to `absent` if it is outside it.
  Key adopt(PipelineBuilder& kernel, const Key& foreign, Label absent) const;

 private:
  std::vector<Facts> parts_;
  std::vector<uint64_t> sizes_;
  std::optional<uint64_t> domain_ = 1;
};

}  // namespace kiln
