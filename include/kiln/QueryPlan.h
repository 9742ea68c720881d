#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "kiln/Expression.h"

namespace kiln {

struct ColumnDescription {
  std::string name;
  std::string type;  ///< As SQL spells it.

  bool operator==(const ColumnDescription&) const = default;
};

/// `Semi` and `Anti` yield the left rows that have a match, and those that have none.
enum class JoinType : uint8_t { Inner, Left, Right, Full, Semi, Anti };

/// A query over tables that it knows by name. It belongs to no runtime. Immutable and cheap to
/// copy: each step returns a new plan. Kiln orders joins and moves filters itself.
///
/// A step throws `InputError`, naming the step and the column, if a name or a type does not fit or
/// the plan grows too large, and `UnsupportedError` for a function that Kiln lacks.
class QueryPlan {
 public:
  /// Reads a table or a stream that has at least these columns. See also `Runtime::scan`.
  static QueryPlan scan(std::string_view table, const std::vector<ColumnDescription>& columns);

  /// @throws InputError  The message names the node, and the member or column.
  /// @throws UnsupportedError  It is of another version.
  static QueryPlan fromJson(std::string_view json);
  std::string toJson() const;

  /// Reads a `substrait.Plan`, as binary or as JSON; see docs/substrait.md. Needs no DuckDB.
  /// @throws InputError  It is malformed, or too large.
  /// @throws UnsupportedError  The message names the relation, type, function or option.
  static QueryPlan fromSubstrait(std::string_view plan);

  std::vector<ColumnDescription> columns() const;
  /// The operators as an indented tree, for people.
  std::string toString() const;

  /// Makes its columns known as "alias.name", in place of "table.name".
  [[nodiscard]] QueryPlan as(std::string_view alias) const;

  [[nodiscard]] QueryPlan filter(const Expression& condition) const;
  /// Yields these columns.
  [[nodiscard]] QueryPlan select(const std::vector<Expression>& values) const;
  /// Yields its own columns, and then these.
  [[nodiscard]] QueryPlan extend(const std::vector<Expression>& values) const;

  [[nodiscard]] QueryPlan join(const QueryPlan& right, const Expression& condition,
                               JoinType type = JoinType::Inner) const;

  /// Yields `keys` and then `values` for each group; with no keys, exactly one row. A value is an
  /// expression of aggregates and of the keys' names.
  [[nodiscard]] QueryPlan groupBy(const std::vector<Expression>& keys,
                                  const std::vector<Expression>& values) const;

  /// After a join or a grouping, rows come in no order until they are sorted.
  [[nodiscard]] QueryPlan orderBy(const std::vector<Expression>& keys) const;
  [[nodiscard]] QueryPlan limit(uint64_t count, uint64_t offset = 0) const;

  /// Its rows and then those of `other`. Columns are matched by position.
  [[nodiscard]] QueryPlan unionAll(const QueryPlan& other) const;

  /// For Kiln's own use.
  struct Draft;
  explicit QueryPlan(Draft draft);
  const Draft& draft() const { return *draft_; }

 private:
  std::shared_ptr<const Draft> draft_;
};

}  // namespace kiln
