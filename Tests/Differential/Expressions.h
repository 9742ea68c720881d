#pragma once

#include <functional>
#include <string_view>

#include "Tests/Differential/Case.h"
#include "Tests/Differential/Grammar.h"
#include "Tests/Differential/Random.h"

namespace kiln::differential {

/// What an expression may refer to.
struct Scope {
  enum class Leaves : uint8_t { Columns, Aggregates, Windows };

  std::vector<Attribute> columns;
  std::vector<std::string> uniqueKey;  ///< Integer columns, or none if there is no such key.
  double rows = 0;                     ///< About the most that there can be.
  Leaves leaves = Leaves::Columns;
  std::function<Sql(Sort)> subquery;  ///< Optional.
};

/// Writes expressions by the rules of Grammar.cpp.
class ExpressionWriter {
 public:
  /// What `shape` decides does not depend on `constants`.
  ExpressionWriter(Random& shape, Random& constants, bool mayBeAnalytic)
      : shape_(shape), constants_(constants), mayBeAnalytic_(mayBeAnalytic) {}

  Sql expression(Sort sort, const Scope& scope, int depth);

  /// An expression that may overflow or be out of range.
  Sql failing(const Scope& scope);

  Sql expand(std::string_view pattern, const Scope& scope, int depth, Sort same = Sort::Int);

  /// A sort that can be grouped, mostly that of a column.
  Sort keySort(const Scope& scope);

  /// The same, but two of its values can also be compared or merged.
  Sort commonSort(const Scope& scope);

  /// Null if there is none of the sort.
  const Attribute* column(Sort sort, const Scope& scope);

  bool usedAnalytic() const { return usedAnalytic_; }

 private:
  std::optional<Sql> apply(RuleSet set, Sort sort, const Scope& scope, int depth);
  std::optional<Sql> leaf(Sort sort, const Scope& scope);
  Sql columnTest(const Scope& scope);
  Sql placeholder(std::string_view name, const Scope& scope, int depth, Sort same);

  Random& shape_;
  Random& constants_;
  bool mayBeAnalytic_;
  bool usedAnalytic_ = false;
  bool onSomeRows_ = false;  ///< Within a condition, or an arm of one.
};

}  // namespace kiln::differential
