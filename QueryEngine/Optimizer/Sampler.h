#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "QueryEngine/Plan/Expr.h"
#include "QueryEngine/Storage/Column.h"

namespace kiln::optimizer {

/// An expression's values in some rows of a table. Good for estimates only.
struct Sample {
  /// NaN for NULL, 0 or 1 for a BOOLEAN, and days for a date or a timestamp.
  std::vector<double> numbers;
  std::vector<std::string_view> texts;  ///< Of a string, beside `numbers`.

  size_t size() const { return numbers.size(); }
  size_t distinctValues() const;
};

/// A literal, as a Sample would hold it.
double sampledNumber(const Scalar& value, const Type& type);

/// Evaluates common expressions on the host, on the same fixed rows for every column of a table.
class Sampler {
 public:
  using Resolver = FunctionRef<const Column*(ColumnId)>;

  /// `expr` refers to columns of one table, which has `tableRows`. Null for an expression that this
  /// cannot evaluate. The result lives as long as the sampler.
  const Sample* sample(const ExprPtr& expr, uint64_t tableRows, Resolver columnOf);

 private:
  std::optional<Sample> evaluate(const Expr& expr, size_t size, Resolver columnOf);
  const std::optional<Sample>& read(const Column& column, size_t size);

  std::map<ExprPtr, std::optional<Sample>> results_;
  std::map<const Column*, std::optional<Sample>> columns_;
  std::deque<std::string> texts_;
};

}  // namespace kiln::optimizer
