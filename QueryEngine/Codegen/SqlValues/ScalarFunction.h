#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "QueryEngine/Codegen/SqlValues/Bounded.h"
#include "QueryEngine/Codegen/SqlValues/EmitterList.h"
#include "QueryEngine/Codegen/SqlValues/Evaluate.h"

namespace kiln {

/// A call whose code is being generated.
struct FunctionCall {
  ValueContext& context;
  std::string_view name;
  Type type;  ///< Of the result.
  std::vector<SqlValue> args;
  /// Whether the row needs the result. If not, arguments are arbitrary and nothing may be raised.
  Bool live;
  /// Emits the body of its lambda, if it has one. That may take fewer values than it is given.
  std::function<SqlValue(const std::vector<SqlValue>&)> lambda = nullptr;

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

  /// `value`, which must have the `wanted` type if the call is well formed. A signature in the
  /// table of functions cannot say so of what is inside a nested type.
  SqlValue ofType(const SqlValue& value, const Type& wanted) const;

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

  /// Emits `function` for this call, with its arguments prepared as `facts` says: Cheap, Raw or
  /// None.
  SqlValue apply(Fact facts, FunctionRef<SqlValue(const FunctionCall&)> function) const;
  /// Emits the overload that the name and the types select.
  SqlValue dispatch() const;
  /// Emits another function as part of this one.
  SqlValue invoke(std::string_view function, const Type& result,
                  std::vector<SqlValue> arguments) const;
};

using ScalarEmitters = EmitterList<SqlValue (*)(const FunctionCall&)>;

ScalarEmitters comparisonFunctions();
ScalarEmitters arithmeticFunctions();
ScalarEmitters roundingFunctions();
ScalarEmitters mathsFunctions();
ScalarEmitters numericCasts();
ScalarEmitters datePartFunctions();
ScalarEmitters dateArithmeticFunctions();
ScalarEmitters temporalCasts();
ScalarEmitters stringFunctions();
ScalarEmitters patternFunctions();
ScalarEmitters regexFunctions();
ScalarEmitters castsFromText();
ScalarEmitters conversionsToText();
ScalarEmitters partitionFunctions();
ScalarEmitters nestedFunctions();
ScalarEmitters listFolds();
ScalarEmitters listSetFunctions();
ScalarEmitters captureFunctions();
ScalarEmitters hashFunctions();
ScalarEmitters jsonFunctions();
ScalarEmitters formatFunctions();
ScalarEmitters statisticFormulas();

}  // namespace kiln
