#include <algorithm>

#include "QueryEngine/Import/Builder/Overloads.h"
#include "QueryEngine/Import/Substrait/Call.h"
#include "QueryEngine/Plan/Functions.h"

namespace kiln::substrait {
namespace {

std::vector<TypedOperand> operandsOf(const Exprs& args) {
  std::vector<TypedOperand> operands;
  for (const ExprPtr& arg : args) operands.push_back({arg});
  return operands;
}

class AggregateFormula {
 public:
  AggregateFormula(Call& call, AddFunction add) : call_(call), add_(add) {}

  ExprPtr write() {
    // Each of DataFusion's own names comes after a standard one, or at the end.
    static const std::map<std::string_view, std::pair<const char*, size_t>> kPlain{
        {"min", {"min", 1}},
        {"max", {"max", 1}},
        {"bool_and", {"bool_and", 1}},
        {"bool_or", {"bool_or", 1}},
        {"mode", {"mode", 1}},
        {"corr", {"corr", 2}},
        {"string_agg", {"string_agg", 2}},
        {"stddev", {"stddev_samp", 1}},
        {"stddev_pop", {"stddev_pop", 1}},
        {"var", {"var_samp", 1}},
        {"var_pop", {"var_pop", 1}},
        {"covar_samp", {"covar_samp", 2}},
        {"covar_pop", {"covar_pop", 2}},
        {"bit_and", {"bit_and", 1}},
        {"bit_or", {"bit_or", 1}},
        {"bit_xor", {"bit_xor", 1}},
        {"array_agg", {"list", 1}},
        {"first_value", {"first", 1}},
        {"last_value", {"last", 1}}};
    const std::string& name = call_.name;
    if (const auto plain = kPlain.find(name); plain != kPlain.end()) {
      call_.takes(plain->second.second, plain->second.second);
      return aggregate(plain->second.first, call_.args);
    }
    if (name == "count") return count();
    if (name == "std_dev" || name == "variance") return spread();
    if (name == "median") return median();
    call_.takes(1, 1);
    if (name == "sum" || name == "sum0") return sum();
    if (name == "avg") return average();
    if (name == "product" && value()->type.isFloating())
      return orElse(aggregate(name, call_.args), 1);
    if (name == "approx_count_distinct" || name == "approx_distinct")
      return orElse(aggregate("approx_count_distinct", call_.args), 0);
    if (name != "any_value") call_.unsupported();
    return aggregate(call_.option("ignore_nulls", {"true", "false"}) == "true" ? name : "first",
                     call_.args);
  }

 private:
  const ExprPtr& value() const { return call_.args[0]; }
  ExprPtr aggregate(const std::string& name, const Exprs& args) const {
    return add_(resolveAggregate(name, operandsOf(args)));
  }
  static ExprPtr orElse(const ExprPtr& result, int otherwise) {
    return op("coalesce", {result, number(otherwise, result->type)});
  }
  /// Neither a count, a sum of 128 bits nor a float overflows.
  void cannotOverflow() const { call_.option("overflow", {"error", "silent", "saturate"}); }

  ExprPtr count() const {
    call_.takes(0, 1);
    cannotOverflow();
    return aggregate(call_.args.empty() ? kCountRows : "count", call_.args);
  }

  ExprPtr sum() const {
    const Type& type = value()->type;
    ExprPtr total = aggregate("sum", call_.args);
    if (call_.name == "sum0") total = orElse(total, 0);
    if (type.isFloating()) cannotOverflow();
    if (!type.isInteger() || (call_.declared && !call_.declared->isInteger())) return total;
    return narrowed(call_, total,
                    call_.declared.value_or(type.range().min < 0 ? TypeId::Int64 : TypeId::UInt64));
  }

  ExprPtr average() const {
    Type type = value()->type;
    if (type.id() == TypeId::Decimal) {
      type = Type::decimal(38, std::min(38, type.scale() + (call_.isDataFusion ? 4 : 0)));
    } else {
      cannotOverflow();
    }
    type = call_.declared.value_or(type);
    if (!type.isNumeric() || type.isFloating() || value()->type.isFloating())
      return castTo(aggregate("avg", call_.args), type);
    const ExprPtr total = aggregate("sum", call_.args);
    return exactQuotient(total, aggregate("count", call_.args), type);
  }

  /// The distribution is an argument or, in older plans, an option.
  ExprPtr spread() const {
    call_.takes(1, 1, std::min<size_t>(call_.words.size(), 1));
    const std::string_view distribution =
        call_.words.empty() ? call_.option("distribution", {"sample", "population"})
                            : call_.words[0];
    if (distribution != "sample" && distribution != "population") call_.unsupported();
    const ExprPtr result = aggregate(concat(call_.name == "variance" ? "var" : "stddev",
                                            distribution == "sample" ? "_samp" : "_pop"),
                                     call_.args);
    return value()->type == TypeId::Float ? castTo(result, TypeId::Float) : result;
  }

  /// It is exact, even where an approximate one would do.
  ExprPtr median() const {
    call_.takes(1, 1, std::min<size_t>(call_.words.size(), 1));
    const Type type = call_.declared.value_or(value()->type);
    if (!type.isNumeric() || type.isFloating() || value()->type.isFloating())
      return aggregate("median", call_.args);
    call_.option("rounding", {"truncate"});
    const auto middle = [&](double fraction) {
      const ExprPtr found =
          aggregate("quantile_disc", {value(), literal(fraction, TypeId::Double)});
      return castTo(found, Type::decimal(38, found->type.scale()));
    };
    const ExprPtr lower = middle(0.5);
    return exactQuotient(op("+", {lower, middle(-0.5)}), number(2, TypeId::Int32), type);
  }

  Call& call_;
  AddFunction add_;
};

}  // namespace

ExprPtr aggregateCall(Call& call, AddFunction add) {
  return call.finish([&] { return AggregateFormula(call, add).write(); });
}

ExprPtr windowCall(Call& call, AddFunction add) {
  if (Window::Function{{.name = call.name}}.isAggregate()) return aggregateCall(call, add);
  call.takes(0, 3);
  if (call.name == "nth_value") call.option("on_domain_error", {"nan"});
  return call.finish([&] {
    Exprs args = call.args;
    if (args.size() == 3) args[2] = converted(args[2], args[0]->type);
    return add(resolveWindowFunction(call.name, operandsOf(args)));
  });
}

}  // namespace kiln::substrait
