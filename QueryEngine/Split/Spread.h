#pragma once

#include <optional>
#include <vector>

#include "QueryEngine/Plan/Plan.h"

namespace kiln::split {

/// Where the rows of a node are.
struct Spread {
  enum class Kind : uint8_t {
    Whole,  ///< Any worker can compute them all, and gets the same.
    One,    ///< On the first worker.
    Split,  ///< Each on one of the workers.
  };
  /// Expressions that are equal in every row.
  using Key = std::vector<ExprPtr>;

  Kind kind = Kind::Whole;
  /// Of a Split: if there are any, their values decide a row's worker.
  std::vector<Key> keys;
  /// With these there is one key, which is compared with them as in `KeyCut`. Without, keys are
  /// hashed.
  std::vector<Int128> bounds;

  bool isSplit() const { return kind == Kind::Split; }

  /// For each key, the position of one of `values` that equals it. If there is such a list, rows
  /// that agree in `values` are on the same worker.
  std::optional<std::vector<size_t>> findKeys(const std::vector<ExprPtr>& values) const;

  /// Whether `value` is known to equal the key at `position`.
  bool hasKey(size_t position, const ExprPtr& value) const;

  /// Notes that `alias` equals `value` in every row.
  void addAlias(const ExprPtr& value, const ExprPtr& alias);

  /// The spread that sends `values[positions[i]]` where this one sends its key i.
  Spread withKeys(const std::vector<ExprPtr>& values, const std::vector<size_t>& positions) const;

  /// The number of a row's worker, as an INTEGER.
  ExprPtr destination(size_t shares) const;

  bool operator==(const Spread& other) const;
};

/// By the hash of those `values` that can be hashed; nothing if none can.
std::optional<Spread> hashedBy(const std::vector<ExprPtr>& values);

/// `value` without casts from one integer type to another.
const ExprPtr& withoutIntegerCasts(const ExprPtr& value);

}  // namespace kiln::split
