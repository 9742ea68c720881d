#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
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

  /// For an aggregate: over distinct values only, and over the rows that pass only.
  Expression distinct() const;
  Expression where(const Expression& condition) const;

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

/// A scalar function of docs/functions.md, or `coalesce`.
Expression call(std::string_view function, std::vector<Expression> args);
Expression call(const BitcodeFunction& function, std::vector<Expression> args);
/// SQL's CASE. Only the branch that a row takes can fail for it.
Expression ifElse(const Expression& condition, const Expression& then, const Expression& otherwise);

Expression count();
Expression count(const Expression& value);
/// The sum of integers is a HUGEINT.
Expression sum(const Expression& value);
Expression avg(const Expression& value);
Expression min(const Expression& value);
Expression max(const Expression& value);
/// An aggregate by its SQL name, such as "stddev_samp".
Expression aggregate(std::string_view function, std::vector<Expression> args);
Expression aggregate(const BitcodeAggregate& function, std::vector<Expression> args);

}  // namespace dsl
}  // namespace kiln
