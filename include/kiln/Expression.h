#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kiln/Error.h"
#include "kiln/UserCode.h"

// Types are written as SQL writes them: "BIGINT", "DECIMAL(15,2)", "DATE".

namespace kiln {

/// A SQL expression, with DuckDB's meaning and its implicit casts. Names and types are checked when
/// it is given to a `QueryPlan`. Immutable, and cheap to copy.
class Expression {
 public:
  /// Constants. Like SQL's literals, NULL, an `int` and a string take the type of what they meet.
  Expression(std::nullptr_t);
  Expression(bool value);
  Expression(int value);
  template <std::integral Integer>
    requires(sizeof(Integer) <= sizeof(uint64_t))
  Expression(Integer value)
      : Expression(integer(static_cast<uint64_t>(value), std::signed_integral<Integer>)) {}
  Expression(double value);
  /// @throws InputError  It is not UTF-8.
  Expression(std::string_view text);
  Expression(const char* text) : Expression(text ? Expression(std::string_view(text)) : nullptr) {}
  Expression(const std::string& text) : Expression(std::string_view(text)) {}

  /// Names the column that it yields.
  Expression as(std::string_view name) const;
  Expression cast(std::string_view type) const;
  /// NULL for a row in which it would fail, as on an overflow or a bad cast: SQL's TRY.
  Expression orNull() const;

  Expression isNull() const;
  Expression isNotDistinctFrom(const Expression& other) const;
  Expression between(const Expression& least, const Expression& greatest) const;
  Expression in(std::vector<Expression> candidates) const;
  Expression like(const Expression& pattern) const;

  /// A struct's member by its name, a list's element counted from 1, or a map's value for a key.
  Expression operator[](const Expression& key) const;

  /// For an aggregate: over distinct values only, and over the rows that pass only.
  Expression distinct() const;
  Expression where(const Expression& condition) const;
  /// For an aggregate that depends on the order of its rows, such as `string_agg` or `first`.
  Expression orderBy(std::vector<Expression> keys) const;

  /// For an aggregate or a window function: SQL's OVER.
  struct Over;
  Expression over(const Over& window) const;
  /// For `lag`, `lead`, `first_value`, `last_value` and `nth_value`.
  Expression ignoreNulls() const;

  /// For a sort key. By default it ascends, and NULLs come last.
  Expression descending() const;
  Expression nullsFirst() const;

  friend Expression operator+(const Expression& a, const Expression& b) { return a.with("+", b); }
  friend Expression operator-(const Expression& a, const Expression& b) { return a.with("-", b); }
  friend Expression operator*(const Expression& a, const Expression& b) { return a.with("*", b); }
  /// As in DuckDB, integers and DECIMALs divide as DOUBLEs.
  friend Expression operator/(const Expression& a, const Expression& b) { return a.with("/", b); }
  friend Expression operator%(const Expression& a, const Expression& b) { return a.with("%", b); }
  friend Expression operator==(const Expression& a, const Expression& b) { return a.with("=", b); }
  friend Expression operator!=(const Expression& a, const Expression& b) { return a.with("<>", b); }
  friend Expression operator<(const Expression& a, const Expression& b) { return a.with("<", b); }
  friend Expression operator<=(const Expression& a, const Expression& b) { return a.with("<=", b); }
  friend Expression operator>(const Expression& a, const Expression& b) { return a.with(">", b); }
  friend Expression operator>=(const Expression& a, const Expression& b) { return a.with(">=", b); }
  friend Expression operator&&(const Expression& a, const Expression& b) {
    return a.with("and", b);
  }
  friend Expression operator||(const Expression& a, const Expression& b) { return a.with("or", b); }
  Expression operator-() const;
  Expression operator!() const;

  /// For Kiln's own use.
  struct Syntax;
  explicit Expression(Syntax syntax);
  const Syntax& syntax() const { return *syntax_; }

 private:
  static Expression integer(uint64_t bits, bool isSigned);
  Expression with(std::string_view function, const Expression& other) const;

  std::shared_ptr<const Syntax> syntax_;
};

/// One end of a window's frame; see `dsl::preceding`.
struct FrameEdge {
  enum class Kind : uint8_t { Unbounded, Preceding, Current, Following };
  Kind kind = Kind::Unbounded;
  std::optional<Expression> distance;  ///< Of `Preceding` and `Following`.
};

enum class FrameUnit : uint8_t { Rows, Range, Groups };
enum class FrameExclusion : uint8_t { None, CurrentRow, Group, Ties };

/// By default, as in SQL, a frame runs from the start of the partition to the row's last peer.
struct Expression::Over {
  std::vector<Expression> partitionBy;
  std::vector<Expression> orderBy;
  FrameUnit unit = FrameUnit::Range;
  FrameEdge start;
  FrameEdge end{FrameEdge::Kind::Current, std::nullopt};
  FrameExclusion exclude = FrameExclusion::None;
};

/// The words of the plan builder, for `using namespace kiln::dsl`. Each throws `InputError` for a
/// malformed constant or type.
namespace dsl {

/// A column, as "name" or "table.name". A bare string is a constant instead.
Expression col(std::string_view name);
/// A value that each run supplies; the first is 0.
Expression param(size_t index, std::string_view type);

/// Such as "-12.50", which is a DECIMAL(4,2).
Expression decimal(std::string_view digits);
/// Such as "1998-09-02".
Expression date(std::string_view text);
Expression timestamp(int64_t microsecondsSince1970);
Expression interval(int32_t months, int32_t days, int64_t microseconds = 0);

Expression listOf(std::vector<Expression> elements);
/// Each member is a column, or has been named by `as`.
Expression structOf(std::vector<Expression> members);
/// The last argument of `list_transform`, `list_filter` or `list_reduce`. In `body`, `col` finds
/// the parameters before any column.
Expression lambda(std::vector<std::string> parameters, const Expression& body);

/// One whose arguments do not tell its type, such as `from_json` or `error`. They are not cast.
Expression call(std::string_view function, std::vector<Expression> args, std::string_view type);
/// A scalar function of docs/functions.md, or `coalesce`. A call of `random` or `uuid` has one
/// value for a row, however often one `select`, `extend` or `filter` uses it outside a window.
Expression call(std::string_view function, std::vector<Expression> args);
Expression call(const BitcodeFunction& function, std::vector<Expression> args);
/// SQL's CASE. Only the branch that a row takes can fail for it.
Expression ifElse(const Expression& condition, const Expression& then, const Expression& otherwise);

/// One that is no aggregate, such as "rank" or "lag". It needs `over`.
Expression windowFunction(std::string_view function, std::vector<Expression> args = {});
Expression rowNumber();
/// A distance in rows or groups or, for a RANGE, from the value of the only order key.
FrameEdge preceding(const Expression& distance);
FrameEdge following(const Expression& distance);
FrameEdge currentRow();
FrameEdge unbounded();

/// Among the values of a `groupBy`: a bit for each of these keys that the row's grouping set leaves
/// out, the last being the lowest.
Expression grouping(std::vector<Expression> keys);

Expression count();
Expression count(const Expression& value);
/// The sum of integers is a HUGEINT.
Expression sum(const Expression& value);
Expression avg(const Expression& value);
Expression median(const Expression& value);
Expression min(const Expression& value);
Expression max(const Expression& value);
/// An aggregate by its SQL name, such as "stddev_samp".
Expression aggregate(std::string_view function, std::vector<Expression> args);
Expression aggregate(const BitcodeAggregate& function, std::vector<Expression> args);

}  // namespace dsl
}  // namespace kiln
