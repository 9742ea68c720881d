#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "QueryEngine/Codegen/SqlValues/Bounded.h"
#include "QueryEngine/Codegen/SqlValues/Evaluate.h"

namespace kiln {

/// What a function's code asks of its arguments. In all but the last, a NULL argument gives NULL
/// and coded strings arrive decoded.
enum class Needs : uint8_t {
  AnyBits,      ///< Cheap, and safe for any bits: it runs without a branch, beneath NULLs too.
  Values,       ///< Reads memory or costs much: it runs only for rows that need its result.
  RawArguments  ///< Gets NULLs and codes as they are, and must mind `FunctionCall::live` itself.
};

struct FunctionCall;
using FunctionEmitter = SqlValue (*)(const FunctionCall&);

/// One overload, as a row of the table at the end of the file that implements it.
struct ScalarFunction {
  /// DuckDB's names for it, separated by blanks.
  std::string_view names;
  std::string_view signature;  ///< The text of a `TypeSignature`.
  Needs needs;
  FunctionEmitter emit;
};

/// A call whose code is being generated.
struct FunctionCall {
  ValueContext& context;
  std::string_view name;
  Type type;  ///< Of the result.
  std::vector<SqlValue> args;
  /// Whether the row needs the result. If not, arguments are arbitrary and nothing may be raised.
  Bool live;

  const SqlValue& operator[](size_t position) const { return args[position]; }
  Emitter& emitter() const { return context.emitter(); }

  /// An integral argument, or the length in bytes of a plain string.
  Bounded integer(size_t position) const;
  /// The value of an argument that is a literal, or null.
  template <typename Kind>
  const Kind* literal(size_t position) const {
    const std::optional<Scalar>& constant = args[position].constant;
    return constant ? std::get_if<Kind>(&*constant) : nullptr;
  }
  /// The same, for a function that has no code for other arguments.
  template <typename Kind>
  const Kind& requireLiteral(size_t position) const {
    const Kind* value = literal<Kind>(position);
    if (value == nullptr) unsupported("with an argument that is not a constant");
    return *value;
  }

  /// A number known now that is passed to the kernel, so that its code serves other numbers too.
  Bounded argument(Int128 value) const;

  void raiseIf(const Bool& condition, std::string message, const SqlValue* culprit = nullptr) const;
  /// `value`, raising unless it lies in `allowed`.
  Bounded checked(const Bounded& value, const Range& allowed, std::string message,
                  const SqlValue* culprit = nullptr) const;
  /// `a op b`, raising unless it lies in `allowed`. The exact result may be of any size.
  Bounded checked(IntOp op, const Bounded& a, const Bounded& b, const Range& allowed,
                  std::string message, const SqlValue* culprit = nullptr) const;

  /// Throws an `UnsupportedError` that names the function, its types and `detail`.
  [[noreturn]] void unsupported(std::string_view detail = "") const;
  /// The same when the code runs, for a row in which `condition` holds.
  void refuseIf(const Bool& condition, std::string_view detail) const;

  /// Emits `function` for this call, with its arguments prepared as `needs` says.
  SqlValue apply(Needs needs, FunctionRef<SqlValue(const FunctionCall&)> function) const;
  /// The overload that the name and the types select, or null.
  const ScalarFunction* overload() const;
  /// Emits that overload.
  SqlValue dispatch() const;
  /// Emits another function as part of this one.
  SqlValue invoke(std::string_view function, const Type& result,
                  std::vector<SqlValue> arguments) const;
};

/// A table, with the heading under which the manual lists it.
struct FunctionFamily {
  std::string_view title;
  std::span<const ScalarFunction> functions;
};

/// Every function that Kiln has code for. The first overload that fits a call is taken.
std::span<const FunctionFamily> functionFamilies();

/// Null if there is none.
const ScalarFunction* findOverload(std::string_view name, std::span<const Type> args,
                                   const Type& result);

std::span<const ScalarFunction> comparisonFunctions();
std::span<const ScalarFunction> arithmeticFunctions();
std::span<const ScalarFunction> roundingFunctions();
std::span<const ScalarFunction> mathsFunctions();
std::span<const ScalarFunction> numericCasts();
std::span<const ScalarFunction> datePartFunctions();
std::span<const ScalarFunction> dateArithmeticFunctions();
std::span<const ScalarFunction> temporalCasts();
std::span<const ScalarFunction> stringFunctions();
std::span<const ScalarFunction> patternFunctions();
std::span<const ScalarFunction> regexFunctions();
std::span<const ScalarFunction> castsFromText();
std::span<const ScalarFunction> conversionsToText();
std::span<const ScalarFunction> partitionFunctions();

}  // namespace kiln
