#pragma once

#include <span>

#include "QueryEngine/Plan/Plan.h"
#include "QueryEngine/Plan/TypeSignature.h"

// The table of functions. Its rows are in Functions.cpp.

namespace kiln {

/// What may be assumed of a function. One without facts may do anything, so a row that leaves a
/// fact out is slower but never wrong, unless the fact says how its emitter is called.
enum class Fact : uint32_t {
  None = 0,

  // How the emitter of a scalar function is called. With neither of these, it is run only for the
  // rows that need its result, and gets decoded arguments that are not NULL.
  Cheap = 1U << 0,  ///< And safe for any bits: it runs without a branch, beneath NULLs too.
  Raw = 1U << 1,    ///< It gets NULLs and codes as they are, and must mind `FunctionCall::live`.

  NeverFails = 1U << 2,
  PassesNull = 1U << 3,  ///< A NULL argument gives NULL. Every scalar but a Raw one has this.
  AddsNoNull = 1U << 4,  ///< Nothing but a NULL argument does.
  NeverNull = 1U << 5,
  Form = 1U << 6,                ///< Of Expr.h: no call may have another number of arguments.
  OneType = 1U << 7,             ///< Its arguments have exactly the same type.
  Compares = 1U << 8,            ///< Two values, by their order or equality.
  TestsCodes = 1U << 9,          ///< Against literals, it needs only a string's code.
  Coarsens = 1U << 10,           ///< It often has far fewer values than its argument.
  DecimalArithmetic = 1U << 11,  ///< The call's type says how many digits the result may have.
  Rounds = 1U << 12,             ///< To the scale of the call's type.

  // What the emitter of an aggregate gets.
  UsesOrder = 1U << 13,       ///< The ORDER BY, which otherwise makes no difference.
  KeepsNull = 1U << 14,       ///< Rows whose first argument is NULL.
  LastIsConstant = 1U << 15,  ///< A last argument that is the same for all rows.
  WholeGroup = 1U << 16,      ///< It looks at the rows of a group together, as a median does.

  // How the results of an aggregate over shares of the rows merge. With none of these they do not.
  Counts = 1U << 17,
  Sums = 1U << 18,
  Averages = 1U << 19,
  MergesItself = 1U << 20,

  Folds = 1U << 21,           ///< It needs only its accumulators, and takes rows in any order.
  Picks = 1U << 22,           ///< The result is the argument of one row.
  IgnoresRepeats = 1U << 23,  ///< DISTINCT makes no difference.

  // Of window functions.
  UsesFrame = 1U << 24,
  SameForPeers = 1U << 25,
  Ranks = 1U << 26,  ///< It counts from 1 along the window's order.

  OrdersByLast =
      1U << 27,  ///< An aggregate that compares its second argument, and returns its first.

  // Text arguments that the emitter of a scalar function needs as literals. It is called for each
  // value of a column that has a few.
  FirstIsLiteral = 1U << 28,
  SecondIsLiteral = 1U << 29,
  ThirdIsLiteral = 1U << 30,
};

constexpr Fact operator|(Fact a, Fact b) {
  return static_cast<Fact>(static_cast<uint32_t>(a) | static_cast<uint32_t>(b));
}

enum class FunctionKind : uint8_t { Scalar, Aggregate, Window };

/// A row of the table.
struct Overload {
  FunctionKind kind;
  std::string_view names;  ///< DuckDB's, separated by blanks.
  TypeSignature signature;
  std::string_view emitter;  ///< The function of QueryEngine/Codegen that writes its code.
  Fact facts;

  bool has(Fact anyOf) const {
    return (static_cast<uint32_t>(facts) & static_cast<uint32_t>(anyOf)) != 0;
  }
  /// The type of a call, but for the digits that DecimalArithmetic and Rounds leave to the call.
  Type resultFor(std::span<const Type> args) const;
};

std::span<const Overload* const> overloadsOf(std::string_view name);

/// The first row that fits, or null: Kiln has no code for such a call.
const Overload* findOverload(FunctionKind kind, std::string_view name, std::span<const Type> args,
                             const Type& result);

/// Whether the row of this call has one of the facts. False if there is no row.
bool hasFact(const Expr& call, Fact anyOf);
bool hasFact(const Aggregate::Function& call, Fact anyOf);
/// Whether any row of this name has.
bool hasFact(std::string_view name, Fact anyOf);

/// One of = <> < <= > >=.
bool isComparison(const Expr& expr);
/// What `split_part` expands to. Taken as one function, it needs no list.
bool isSplitField(const Expr& expr);
/// Whether Kiln has no code for the call itself.
bool isForeignCall(const Expr& call);
bool isVolatileFunction(std::string_view name);
/// False only if the call's code takes every value, so that no row can make a query fall back.
bool mayRefuseValues(const Expr& call);

/// The type that the code of a call gives: `declared`, unless the table says otherwise.
Type naturalType(std::string_view name, std::span<const ExprPtr> args, const Type& declared);
Type typeOfSum(const Type& summand);
/// A lambda is left out.
std::vector<Type> typesOf(std::span<const ExprPtr> args);

/// A call of this marks its argument as one that DuckDB works out. It is only ever a whole
/// definition of a Compute, whose others are such calls too and refer only to its input.
inline constexpr std::string_view kDelegatedFunction = "delegated";
bool isDelegating(const Node& node);

/// A delegated window function. Its arguments are in turn a literal with words of SQL, and an
/// operand.
inline constexpr std::string_view kWindowFunction = "window:";
std::string spellWindow(const Expr& window, FunctionRef<std::string(const ExprPtr&)> operand);

/// Marks its first argument as one that has an effect, or asks about the user's connection. DuckDB
/// works that out there, once for each row of the `Draw` whose column is the second.
inline constexpr std::string_view kEffectFunction = "effect:";
bool hasEffects(const Plan& plan);

/// Whether the call evaluates that argument only for some rows, or catches its errors.
bool guards(const Expr& call, size_t position);

inline constexpr std::string_view kLambdaFunction = "lambda";

/// A BLOB whose bytes order and equal as a nested value does.
inline constexpr std::string_view kOrderKeyFunction = "order_key";

/// Stands for a column of a `Draw`, until the plan that is being imported has one.
inline constexpr std::string_view kRandomBitsFunction = "random_bits";

struct SortDirection {
  bool descending = false;
  bool nullsFirst = false;
};

/// That of `list_sort` and its like, if `options` are literals that Kiln knows.
std::optional<SortDirection> listSortDirection(std::string_view name,
                                               std::span<const ExprPtr> options);

/// The name of `count(*)`.
inline constexpr const char* kCountRows = "count_star";

/// An aggregate's ORDER BY is its last argument: a call of this function, as in DuckDB's plans,
/// with a value and a direction for each key. It is taken apart, and never evaluated.
inline constexpr std::string_view kSortKeyFunction = "create_sort_key";
ExprPtr sortDirection(bool descending, bool nullsFirst);
std::span<const ExprPtr> withoutOrder(std::span<const ExprPtr> args);

}  // namespace kiln
