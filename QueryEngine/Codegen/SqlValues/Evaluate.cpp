#include "QueryEngine/Codegen/SqlValues/Evaluate.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <unordered_map>

#include <boost/scope/scope_exit.hpp>
#include <utility>
#include "QueryEngine/Codegen/SqlValues/Comparison.h"
#include "QueryEngine/Codegen/SqlValues/Dictionary.h"
#include "QueryEngine/Codegen/SqlValues/Merge.h"
#include "QueryEngine/Codegen/SqlValues/Refusals.h"
#include "QueryEngine/Codegen/SqlValues/UserFunctions.h"
#include "Shared/Text.h"
#include "Shared/Unsupported.h"
#include "kiln/Error.h"

namespace kiln {
namespace {

/// An operand of at most this many nodes is evaluated for every row, which costs less than a
/// branch.
constexpr size_t kCheapNodes = 12;
/// The same for the arms of a CASE.
constexpr size_t kCheapArms = 8;

/// An integer with at most this many values can stand for an entry of a dictionary of them all.
constexpr UInt128 kSmallRange = 1 << 17;

struct Shape {
  size_t nodes = 1;  ///< Counted only as far as `kCheapNodes` + 1.
  const Expr* column = nullptr;
  bool manyColumns = false;
  /// Whether it does something with a string column that the column's codes cannot answer.
  bool readsText = false;
  bool formatsText = false;  ///< Whether it writes a number or a date as text.
  bool isForeign = false;    ///< Whether it calls a function that Kiln has no code for.
  std::set<std::string_view> parameters;  ///< Of lambdas around it, which it uses.
};

bool hasSmallRange(const Facts& facts) {
  return facts.type.isIntegral() && facts.type != TypeId::Interval &&
         facts.range.span() < kSmallRange;
}

/// A value of a small range as a code into a column of all of that range. A coded string as it is.
SqlValue asCode(ValueContext& context, const SqlValue& value) {
  if (value.facts.isCoded()) return value;
  const Range& range = value.facts.range;
  std::vector<Scalar> entries;
  for (UInt128 i = 0; i <= range.span(); ++i) entries.emplace_back(range.min + Int128(i));
  SqlValue code = value;
  code.facts.range = {0, static_cast<Int128>(range.span())};
  code.facts.dictionary = makeColumn(value.type(), entries);
  code.bits = (value.bits - context.argument(value.bits.type(), range.min)).to(kI32);
  return code;
}

bool allLiteralsButFirst(const Expr& call) {
  return !call.args.empty() && std::all_of(call.args.begin() + 1, call.args.end(),
                                           [](const ExprPtr& arg) { return arg->isLiteral(); });
}

bool isTestOnCodes(const Expr& call) {
  const auto isLeaf = [](const ExprPtr& arg) { return arg->kind != Expr::Kind::Call; };
  return std::ranges::all_of(call.args, isLeaf) && hasFact(call, Fact::TestsCodes) &&
         (hasFact(call, Fact::Compares) || allLiteralsButFirst(call));
}

/// A dictionary of a CASE's results, if they are all string literals. Its value is then coded.
ColumnPtr dictionaryOfResults(const Expr& expr) {
  if (!expr.type.isText()) return nullptr;
  std::vector<std::string> texts;
  for (size_t i = 0; i < expr.args.size(); ++i) {
    if (i % 2 == 0 && i + 1 != expr.args.size()) continue;
    if (!expr.args[i]->isLiteral()) return nullptr;
    if (const auto* text = std::get_if<std::string>(&expr.args[i]->value)) texts.push_back(*text);
  }
  return texts.empty() ? nullptr : makeDictionary(std::move(texts));
}

/// Adds `Facts::magnitude` to the result of plain arithmetic.
SqlValue withMagnitude(SqlValue result, const FunctionCall& call) {
  if (!result.type().isFloating()) return result;
  const auto of = [&](size_t i) {
    const Facts& facts = call[i].facts;
    if (!facts.type.isNumeric() || facts.type.isFloating()) return facts.magnitude;
    const double most =
        std::max(-static_cast<double>(facts.range.min), static_cast<double>(facts.range.max));
    return most / std::pow(10.0, facts.type.scale());
  };
  const bool isBinary = call.args.size() == 2;
  const auto* divisor =
      isBinary && call[1].constant ? std::get_if<double>(&*call[1].constant) : nullptr;
  double& magnitude = result.facts.magnitude;
  if (call.name == "cast" || call.name == "abs" || call.name == "-" || call.name == "+") {
    magnitude = of(0) + (isBinary ? of(1) : 0);
  } else if (call.name == "*") {
    magnitude = of(0) * of(1);
  } else {
    magnitude = call.name == "/" && divisor != nullptr ? of(0) / std::abs(*divisor) : NAN;
  }
  return result;
}

/// Walks an expression. `live` says whether the row needs a value: where it does not, nothing is
/// raised and the value is arbitrary. That lets cheap operands run without a branch.
class Evaluator {
 public:
  /// @param perEntry  The expression is already being worked out for one entry of a dictionary.
  Evaluator(ValueContext& context, ColumnReader read, bool perEntry = false)
      : context_(context), emit_(context.emitter()), read_(read), perEntry_(perEntry) {}

  SqlValue value(const Expr& expr) { return value(expr, emit_.boolean(true)); }

  Bool condition(const Expr& expr, const Bool& live) {
    if (!expr.isCall("and") || codedColumnOf(expr) != nullptr) return value(expr, live).isTrue();
    Bool all = emit_.boolean(true);
    for (const ExprPtr& arg : expr.args) all = all & operand(*arg, live & all).isTrue();
    return all;
  }

 private:
  SqlValue value(const Expr& expr, const Bool& live) {
    if (expr.isColumn()) return read_(expr.column).as(expr.type);
    if (expr.isLambdaParameter()) return lambdaParameter(expr);
    if (expr.isLiteral()) return literalValue(context_, expr.value, expr.type);
    if (const auto index = parameterIndex(expr))
      return context_.parameter(*index, expr.type).as(expr.type);
    const boost::scope::scope_exit leave(
        [this, outer = std::exchange(context_.currentCall, &expr),
         arguments = std::exchange(context_.currentArguments, {})] {
          context_.currentCall = outer;
          context_.currentArguments = arguments;
        });
    try {
      return valueOfCall(expr, live).as(expr.type);
    } catch (const LackingCall&) {
      throw;
    } catch (const UnsupportedError& error) {
      throw LackingCall(error, expr);
    }
  }

  SqlValue valueOfCall(const Expr& expr, const Bool& live) {
    if (const Expr* column = codedColumnOf(expr)) {
      return computeIf(live,
                       [&] { return byDictionary(expr, read_(column->column).as(column->type)); });
    }
    if (expr.args.empty()) throw notSupported("the function ", expr.function, "()");
    if (expr.isCall("and")) return connective(expr, false, live);
    if (expr.isCall("or")) return connective(expr, true, live);
    if (expr.isCall("case")) return caseOf(expr, live);
    if (expr.isCall("coalesce")) return coalesce(expr, live);
    if (expr.isCall("in")) return inList(expr, live);
    if (!expr.isCall("try")) return function(expr, live);
    const boost::scope::scope_exit leave(
        [this, outer = std::exchange(isTried_, true)] { isTried_ = outer; });
    return nullOnError(context_, expr.type, [&] { return value(*expr.args[0], live); });
  }

  /// A value that not every row needs.
  SqlValue operand(const Expr& expr, const Bool& live) {
    if (shapeOf(expr).nodes <= kCheapNodes) return value(expr, live);
    return computeIf(live, [&] { return value(expr); });
  }

  SqlValue function(const Expr& expr, const Bool& live) {
    FunctionCall call{context_, expr.function, expr.type, {}, live};
    std::vector<ExprPtr> args = expr.args;
    if (isSplitField(expr)) {
      call.name = "split_field";
      args = expr.args[0]->args;
      args.push_back(expr.args.back());
    }
    if (const ExprPtr lambda = args.back(); lambda->isCall(kLambdaFunction)) {
      call.lambda = [&, lambda](const std::vector<SqlValue>& values) {
        return applyLambda(call, *lambda, values);
      };
      args.pop_back();
    }
    for (const ExprPtr& arg : args) call.args.push_back(value(*arg, live));
    if (expr.function.starts_with(UserFunction::kPrefix)) return callUserFunction(call);
    // A function that sees NULLs may fail where its arguments hold no value.
    if (!isSplitField(expr) && !hasFact(expr, Fact::Raw)) context_.currentArguments = call.args;
    if (const auto foreign = byOnlyArgument(expr, call)) return *foreign;
    return delegatingRefusals(call, expr, args, isTried_, [&] {
      if (!expr.isCall("try_cast")) return withMagnitude(call.dispatch(), call);
      call.name = "cast";
      // Of a nested value, only the item that fails becomes NULL.
      if (expr.type.isNested()) call.unsupported("in TRY_CAST");
      return nullOnError(context_, expr.type, [&] { return call.dispatch(); });
    });
  }

  SqlValue applyLambda(const FunctionCall& call, const Expr& lambda,
                       const std::vector<SqlValue>& values) {
    const auto outer = parameters_;
    if (lambda.args.size() > values.size() + 1) call.unsupported("with so many parameters");
    for (size_t i = 0; i + 1 < lambda.args.size(); ++i) {
      parameters_.insert_or_assign(lambda.args[i]->function,
                                   call.ofType(values[i], lambda.args[i]->type));
    }
    SqlValue result = value(*lambda.args.back());
    parameters_ = outer;
    return result;
  }

  SqlValue lambdaParameter(const Expr& parameter) const {
    const auto found = parameters_.find(parameter.function);
    if (found == parameters_.end() || found->second.type() != parameter.type) {
      throw notSupported("the parameter ", parameter.function, " outside its lambda");
    }
    return found->second;
  }

  /// A function that Kiln lacks, worked out for each value of its one argument that is no literal.
  std::optional<SqlValue> byOnlyArgument(const Expr& expr, const FunctionCall& call) {
    const auto varies = [](const ExprPtr& arg) { return !arg->isLiteral(); };
    if (perEntry_ || call.lambda || !isForeignCall(expr) ||
        std::ranges::count_if(expr.args, varies) != 1) {
      return std::nullopt;
    }
    const size_t position = std::ranges::find_if(expr.args, varies) - expr.args.begin();
    const SqlValue& arg = call[position];
    if (arg.isNull.isAlways(true) || (!arg.facts.isCoded() && !hasSmallRange(arg.facts))) {
      return std::nullopt;
    }
    Expr ofColumn = expr;
    ofColumn.args[position] = columnRef(0, arg.type());
    try {
      return computeIf(call.live, [&] {
        return context_.evaluateExternally(ofColumn, asCode(context_, arg), expr);
      });
    } catch (const UnsupportedError& error) {
      call.unsupported(concat("here: ", error.what()));
    }
  }

  /// AND, which a FALSE operand decides, or OR, which a TRUE one does.
  SqlValue connective(const Expr& expr, bool decisive, const Bool& live) {
    Bool decided = emit_.boolean(false);
    Bool anyNull = emit_.boolean(false);
    for (const ExprPtr& arg : expr.args) {
      const SqlValue next = operand(*arg, live & !decided);
      decided = decided | (decisive ? next.isTrue() : next.isFalse());
      anyNull = anyNull | next.isNull;
    }
    return SqlValue::boolean(decisive ? decided : !decided).nullIf(anyNull & !decided);
  }

  SqlValue caseOf(const Expr& expr, const Bool& live) {
    const ColumnPtr labels = dictionaryOfResults(expr);
    const auto result = [&](const Expr& arm, const Bool& taken) {
      if (!labels || isNull(arm.value)) return operand(arm, taken);
      return codedLiteral(context_, labels, std::get<std::string>(arm.value));
    };
    if (expr.args.size() / 2 <= kCheapArms) return caseBySelection(expr, 0, live, result);
    return computeIf(live, [&] { return caseByBranches(expr, result); });
  }

  using ArmEmitter = FunctionRef<SqlValue(const Expr&, const Bool& taken)>;

  SqlValue caseBySelection(const Expr& expr, size_t first, const Bool& live, ArmEmitter result) {
    if (first + 1 == expr.args.size()) return result(*expr.args[first], live);
    const Bool holds = operand(*expr.args[first], live).isTrue();
    const SqlValue then = result(*expr.args[first + 1], live & holds);
    return choose(context_, holds, then, caseBySelection(expr, first + 2, live & !holds, result));
  }

  SqlValue caseByBranches(const Expr& expr, ArmEmitter result) {
    const Bool always = emit_.boolean(true);
    MergedValue merged(context_);
    emit_.block([&](Label end) {
      for (size_t i = 0; i + 1 < expr.args.size(); i += 2) {
        emit_.ifThen(condition(*expr.args[i], always), [&] {
          merged.assign(result(*expr.args[i + 1], always));
          emit_.jump(end);
        });
      }
      merged.assign(result(*expr.args.back(), always));
    });
    return merged.result();
  }

  SqlValue coalesce(const Expr& expr, const Bool& live) {
    SqlValue result = value(*expr.args[0], live);
    for (size_t i = 1; i < expr.args.size() && result.facts.nullable; ++i) {
      const SqlValue next = operand(*expr.args[i], live & result.isNull);
      result = choose(context_, result.isNull, next, result);
      if (!next.facts.nullable) result = result.assumeNotNull();
    }
    return result;
  }

  SqlValue inList(const Expr& expr, const Bool& live) {
    const FunctionCall call{context_, "in", expr.type, {value(*expr.args[0], live)}, live};
    std::vector<Scalar> literals;
    Bool found = emit_.boolean(false);
    Bool anyNull = call[0].isNull;
    for (size_t i = 1; i < expr.args.size(); ++i) {
      const Expr& candidate = *expr.args[i];
      if (candidate.isLiteral() && !isNull(candidate.value) && candidate.type == call[0].type()) {
        literals.push_back(candidate.value);
        continue;
      }
      const SqlValue equal = call.invoke("=", TypeId::Boolean, {call[0], value(candidate, live)});
      found = found | equal.isTrue();
      anyNull = anyNull | equal.isNull;
    }
    found = found | isAmong(call, std::move(literals));
    return SqlValue::boolean(found).nullIf(anyNull & !found);
  }

  /// `expr`, whose only column has the value `only`, worked out once for each value of that.
  SqlValue byDictionary(const Expr& expr, const SqlValue& only) {
    const SqlValue coded = asCode(context_, only);
    const auto withColumn = [&](ValueContext& context, const SqlValue& column) {
      return Evaluator(context, [&](ColumnId) { return column; }, true).value(expr);
    };
    MergedValue merged(context_);
    std::string lacking;
    emit_.block([&](Label end) {
      emit_.block([&](Label whenNull) {
        emit_.jumpIf(coded.isNull, whenNull);
        const auto lazily = shapeOf(expr).isForeign || !only.facts.isCoded()
                                ? std::nullopt
                                : context_.perUsedEntry(coded.assumeNotNull(), withColumn);
        try {
          merged.assign(lazily ? *lazily : context_.perEntry(coded.assumeNotNull(), withColumn));
        } catch (const UnsupportedError& error) {
          lacking = error.what();
        }
        emit_.jump(end);
      });
      if (lacking.empty() && coded.facts.nullable) {
        merged.assign(withColumn(context_, SqlValue::null(emit_, coded.type())));
      }
    });
    if (lacking.empty()) return merged.result();
    try {
      return context_.evaluateExternally(expr, coded, expr);
    } catch (const UnsupportedError& error) {
      throw UnsupportedError(concat(lacking, " here: ", error.what()));
    }
  }

  /// The only column of `expr`, if that has few values and it pays to go through them: a coded
  /// string whose text is needed, or a small range that is formatted or has a foreign function.
  const Expr* codedColumnOf(const Expr& expr) {
    const Shape shape = shapeOf(expr);
    if (perEntry_ || shape.column == nullptr || shape.manyColumns || !shape.parameters.empty())
      return nullptr;
    if (!shape.readsText && !shape.formatsText && !shape.isForeign) return nullptr;
    if (shape.isForeign && expr.isCall(kOrderKeyFunction)) return nullptr;  // DuckDB has none.
    const auto [known, isNew] = facts_.try_emplace(shape.column->column);
    if (isNew) known->second = read_(shape.column->column).facts;
    const Facts& facts = known->second;
    if (facts.isCoded()) return shape.readsText || shape.isForeign ? shape.column : nullptr;
    constexpr UInt128 kRowsPerValue = 16;
    const bool pays = shape.isForeign || facts.range.span() < context_.knownRows() / kRowsPerValue;
    return hasSmallRange(facts) && pays ? shape.column : nullptr;
  }

  Shape shapeOf(const Expr& expr) {
    if (expr.isLiteral()) return {};
    if (expr.isColumn()) return {.column = &expr, .readsText = expr.type.isString()};
    if (expr.isLambdaParameter()) return {.parameters = {expr.function}};
    if (const auto known = shapes_.find(&expr); known != shapes_.end()) return known->second;
    Shape shape{
        .formatsText = expr.isCall("strftime") || (expr.isCall("cast") && expr.type.isString()),
        .isForeign = isForeignCall(expr)};
    for (const ExprPtr& arg : expr.args) {
      const Shape part = shapeOf(*arg);
      shape.nodes = std::min(shape.nodes + part.nodes, kCheapNodes + 1);
      shape.readsText |= part.readsText;
      shape.formatsText |= part.formatsText;
      shape.isForeign |= part.isForeign;
      shape.parameters.insert(part.parameters.begin(), part.parameters.end());
      if (part.column == nullptr) continue;
      if (shape.column == nullptr) shape.column = part.column;
      shape.manyColumns |= part.manyColumns || part.column->column != shape.column->column;
    }
    for (size_t i = 0; expr.isCall(kLambdaFunction) && i + 1 < expr.args.size(); ++i) {
      shape.parameters.erase(expr.args[i]->function);
    }
    if (shape.readsText && isTestOnCodes(expr)) shape.readsText = false;
    return shapes_[&expr] = shape;
  }

  ValueContext& context_;
  Emitter& emit_;
  ColumnReader read_;
  bool perEntry_;
  bool isTried_ = false;
  std::unordered_map<const Expr*, Shape> shapes_;
  std::unordered_map<ColumnId, Facts> facts_;
  std::unordered_map<std::string_view, SqlValue> parameters_;
};

}  // namespace

SqlValue evaluate(ValueContext& context, const Expr& expr, ColumnReader read) {
  return Evaluator(context, read).value(expr);
}

Bool evaluateCondition(ValueContext& context, const Expr& expr, ColumnReader read) {
  return Evaluator(context, read).condition(expr, context.emitter().boolean(true));
}

}  // namespace kiln
