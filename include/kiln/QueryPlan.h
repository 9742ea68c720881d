#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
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

enum class JoinType : uint8_t {
  Inner,
  Left,
  Right,
  Full,
  Semi,       ///< The left rows that have a match.
  Anti,       ///< Those that have none.
  RightSemi,  ///< Likewise of the right rows.
  RightAnti,
  Single,  ///< `Left`, but a second match fails the run, as that of a scalar subquery does.
};

/// Each set has positions among the keys of a `groupBy`.
using GroupingSets = std::vector<std::vector<size_t>>;

namespace dsl {
/// SQL's ROLLUP and CUBE of so many keys.
/// @throws InputError  That makes more than 128 sets.
GroupingSets rollup(size_t keys);
GroupingSets cube(size_t keys);
}  // namespace dsl

/// A query over tables that it knows by name. It belongs to no runtime. Immutable and cheap to
/// copy: each step returns a new plan. Kiln orders joins and moves filters itself.
///
/// A step throws `InputError`, naming the step and the column, if a name or a type does not fit or
/// the plan grows too large, and `UnsupportedError` for a function that Kiln lacks.
class QueryPlan {
 public:
  /// Reads a table or a stream that has at least these columns. See also `Runtime::scan`.
  static QueryPlan scan(std::string_view table, const std::vector<ColumnDescription>& columns);

  /// Constant rows, or none. Each value is cast to the type of its column.
  static QueryPlan values(const std::vector<ColumnDescription>& columns,
                          const std::vector<std::vector<Expression>>& rows);
  /// One column of the BIGINTs start, start + step, ...: `count` of them.
  static QueryPlan series(std::string_view column, int64_t start, uint64_t count, int64_t step = 1);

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

  /// The same rows, which are worked out once however often a plan uses the result of this call.
  [[nodiscard]] QueryPlan shared() const;

  // Window functions may stand in the next three, in `orderBy`, and among the values of `groupBy`.

  [[nodiscard]] QueryPlan filter(const Expression& condition) const;
  /// Yields these columns.
  [[nodiscard]] QueryPlan select(const std::vector<Expression>& values) const;
  /// Yields its own columns, and then these.
  [[nodiscard]] QueryPlan extend(const std::vector<Expression>& values) const;

  /// Repeats each row for every element of the longest list, and adds a column for each list.
  [[nodiscard]] QueryPlan unnest(const std::vector<Expression>& lists) const;

  [[nodiscard]] QueryPlan join(const QueryPlan& right, const Expression& condition,
                               JoinType type = JoinType::Inner) const;
  /// Pairs each row with the nearest of `right`.
  /// @param condition  Equalities between the sides, and one of >=, >, <= and <.
  /// @param type  `Inner` or `Left`.
  [[nodiscard]] QueryPlan asofJoin(const QueryPlan& right, const Expression& condition,
                                   JoinType type = JoinType::Inner) const;
  /// Adds the BOOLEAN column `name`: SQL's EXISTS over the rows of `right` that pass `condition`.
  /// With a `comparison` it is SQL's IN or ANY over those rows, which may be NULL.
  [[nodiscard]] QueryPlan markJoin(
      const QueryPlan& right, std::string_view name, const Expression& condition,
      const std::optional<Expression>& comparison = std::nullopt) const;

  /// Yields `keys` and then `values` for each group; with no keys, exactly one row. A value is an
  /// expression of aggregates and of the keys' names.
  [[nodiscard]] QueryPlan groupBy(const std::vector<Expression>& keys,
                                  const std::vector<Expression>& values) const;
  /// The groups of each set in turn, with NULL for the keys that it leaves out.
  [[nodiscard]] QueryPlan groupBy(const std::vector<Expression>& keys,
                                  const std::vector<Expression>& values,
                                  const GroupingSets& sets) const;

  [[nodiscard]] QueryPlan distinct() const;
  /// One row for each combination of `keys`: the first in `order`.
  [[nodiscard]] QueryPlan distinctOn(const std::vector<Expression>& keys,
                                     const std::vector<Expression>& order = {}) const;

  /// After a join or a grouping, rows come in no order until they are sorted.
  [[nodiscard]] QueryPlan orderBy(const std::vector<Expression>& keys) const;
  [[nodiscard]] QueryPlan limit(uint64_t count, uint64_t offset = 0) const;
  [[nodiscard]] QueryPlan offset(uint64_t rows) const;

  /// Its rows and then those of `other`. Columns are matched by position.
  [[nodiscard]] QueryPlan unionAll(const QueryPlan& other) const;
  [[nodiscard]] QueryPlan unionDistinct(const QueryPlan& other) const;
  [[nodiscard]] QueryPlan intersect(const QueryPlan& other) const;
  [[nodiscard]] QueryPlan intersectAll(const QueryPlan& other) const;
  [[nodiscard]] QueryPlan except(const QueryPlan& other) const;
  [[nodiscard]] QueryPlan exceptAll(const QueryPlan& other) const;

  /// Is called once, with a plan that stands for the rows of the round before.
  using Round = std::function<QueryPlan(const QueryPlan& previous)>;
  /// SQL's WITH RECURSIVE: its rows, and then those of each round until one has none. Their columns
  /// are cast to its own.
  [[nodiscard]] QueryPlan recurse(const Round& round) const;
  /// The same with UNION: a row that has been seen is dropped.
  [[nodiscard]] QueryPlan recurseDistinct(const Round& round) const;

  /// For Kiln's own use.
  struct Draft;
  explicit QueryPlan(Draft draft);
  const Draft& draft() const { return *draft_; }

 private:
  std::shared_ptr<const Draft> draft_;
};

}  // namespace kiln
