#include "QueryEngine/Import/DuckDbPlan/ExprTranslator.h"

#include <algorithm>
#include <array>

#include "QueryEngine/Import/DuckDbPlan/Relation.h"
#include "Shared/Limits.h"
#include "Shared/Packed.h"
#include "Shared/Text.h"

// NOLINTBEGIN(misc-no-recursion): bounded by kMaxExpressionDepth.

namespace kiln {
namespace {

const std::initializer_list<std::string_view> kExprKeys = {"expression_class", "type", "alias",
                                                           "query_location", "return_type"};

ExprPtr negate(ExprPtr condition) { return call("not", TypeId::Boolean, {std::move(condition)}); }

/// DuckDB mixes JSON with VARCHAR without a cast.
ExprPtr asType(const ExprPtr& value, const Type& type) {
  if (value->type == type) return value;
  if (!value->type.isText() || !type.isText())
    unsupported(concat("using ", value->type.name(), " as ", type.name()));
  return value->isLiteral() ? literal(value->value, type) : call("retype", type, {value});
}

/// Refuses a function whose meaning is not all in its name and its arguments.
std::string functionName(const Json& expr) {
  std::string name(textAt(expr, "name"));
  if (name == "alias" || name == "stats")
    unsupported(concat(name, ", which describes DuckDB's plan"));
  if (isVolatileFunction(name)) return name;  // It is bound again where it runs.

  // What arithmetic keeps when it is bound follows from its arguments, and a struct's from its
  // type.
  const Json* state = findMember(expr, "function_data");
  const bool keepsType = state != nullptr && findMember(*state, "variable_return_type") != nullptr;
  const bool keepsName =
      state != nullptr && (state->as_object().empty() || name.starts_with("icu_collate_"));
  const bool hasState = flagAt(expr, "has_serialize") && !hasFact(name, Fact::DecimalArithmetic) &&
                        !keepsType && !keepsName;
  if (hasState || !listAt(expr, "original_arguments").empty()) {
    unsupported(concat("the function ", name));
  }
  return name;
}

/// The fraction of a quantile, which is negative if it counts from the greatest value down.
ExprPtr quantileFraction(const Json& fraction, const Json& state) {
  if (fraction.is_number()) return literal(fraction.to_number<double>(), TypeId::Double);
  ExprPtr given = translateConstant(fraction);
  const auto* integer = std::get_if<Int128>(&given->value);
  if (isNull(given->value) || !given->type.isNumeric()) unsupported("this quantile");
  if (!flagAt(state, "desc")) return given;
  const double size = integer != nullptr ? *integer : std::get<double>(given->value);
  if (size == 0) return literal(1.0, TypeId::Double);
  if (integer == nullptr) return literal(-size, given->type);
  return literal(-*integer, Type::decimal(38, given->type.scale()));
}

ExprPtr quantileFractions(const Json& expr, const Json& state) {
  const JsonArray& given = listAt(state, "quantiles");
  const JsonArray& written = listAt(expr, "original_arguments");
  if (given.empty()) unsupported("an empty list of quantiles");
  ExprPtr first = quantileFraction(given[0], state);
  const bool isList = written.size() < 2 ? given.size() > 1 : textAt(written[1], "id") == "LIST";
  if (!isList || textAt(member(expr, "return_type"), "id") != "LIST") return first;
  std::vector<Scalar> fractions;
  for (const Json& each : given)
    fractions.push_back(asType(quantileFraction(each, state), first->type)->value);
  const Type type = Type::list(first->type);
  return literal(packScalars(fractions, type), type);
}

/// The arguments that DuckDB took out of an aggregate when it bound it.
std::vector<ExprPtr> boundConstants(const Json& expr, std::string_view name) {
  const Json* state = findMember(expr, "function_data");
  if (state == nullptr) {
    functionName(expr);
    return {};
  }
  if (name == "reservoir_quantile") {
    return {quantileFractions(expr, *state),
            literal(translateInteger(member(*state, "sample_size")), TypeId::Int32)};
  }
  if (name == "bitstring_agg" && !listAt(expr, "original_arguments").empty()) {
    return {translateConstant(member(*state, "min")), translateConstant(member(*state, "max"))};
  }
  const bool isQuantile = findMember(*state, "quantiles") != nullptr;
  if (!hasFact(name, Fact::LastIsConstant) && name != "approx_quantile") {
    if (isQuantile && !overloadsOf(name).empty()) return {};  // Its name says which.
    unsupported(concat("the aggregate ", name));
  }
  if (isQuantile) {
    allowOnly(*state, name, {"quantiles", "order", "desc"});
    return {quantileFractions(expr, *state)};
  }
  allowOnly(*state, name, {"separator"});
  return {literal(std::string(textAt(*state, "separator")), TypeId::Varchar)};
}

class ExprTranslator {
 public:
  ExprTranslator(const Plan& plan, const Columns& input, std::optional<uint64_t> inputIndex = {})
      : plan_(plan), input_(input), inputIndex_(inputIndex) {}

  ExprPtr translate(const Json& expr) {
    if (++depth_ > kMaxExpressionDepth) {
      unsupported(concat("expressions nested more than ", kMaxExpressionDepth, " deep"));
    }
    ExprPtr result = dispatch(expr);
    --depth_;
    return result;
  }

  std::vector<ExprPtr> children(const Json& expr) {
    std::vector<ExprPtr> args;
    for (const Json& child : listAt(expr, "children")) args.push_back(translate(child));
    return args;
  }

  /// An aggregate's ORDER BY.
  ExprPtr sortKey(const Json& order) {
    std::vector<ExprPtr> args;
    for (const Sort::Key& key : translateOrder(listAt(order, "orders"), plan_, input_)) {
      args.push_back(key.value);
      args.push_back(sortDirection(key.descending, key.nullsFirst));
    }
    return call(std::string(kSortKeyFunction), TypeId::Blob, std::move(args));
  }

 private:
  ExprPtr dispatch(const Json& expr) {
    const std::string_view kind = textAt(expr, "expression_class");
    if (kind == "BOUND_REF") return reference(expr);
    if (kind == "BOUND_COLUMN_REF") return unresolvedReference(expr);
    if (kind == "BOUND_CONSTANT") return translateConstant(member(expr, "value"));
    if (kind == "BOUND_FUNCTION") return function(expr);
    if (kind == "BOUND_CAST") return cast(expr);
    if (kind == "BOUND_COMPARISON") return comparison(expr);
    if (kind == "BOUND_CONJUNCTION") return conjunction(expr);
    if (kind == "BOUND_BETWEEN") return between(expr);
    if (kind == "BOUND_CASE") return caseExpr(expr);
    if (kind == "BOUND_OPERATOR") return operatorExpr(expr);
    unsupported(kind == "BOUND_PARAMETER" ? "parameters" : concat("the expression ", kind));
  }

  static Type resultType(const Json& expr) { return translateType(member(expr, "return_type")); }

  ExprPtr column(uint64_t index, const Json& expr) {
    if (input_.empty() && lambda_ == nullptr) return columnRef(0, resultType(expr));
    if (index >= (lambda_ != nullptr ? lambda_->size() : input_.size()))
      unsupported("a plan that refers to a column it lacks");
    if (lambda_ != nullptr) return asType((*lambda_)[index], resultType(expr));
    if (input_[index] == kPseudoColumn)
      unsupported(concat("the hidden column ", textAt(expr, "alias")));
    return asType(plan_.ref(input_[index]), resultType(expr));
  }

  ExprPtr reference(const Json& expr) {
    allowOnly(expr, "a column", kExprKeys, {"index"});
    return column(unsignedAt(expr, "index"), expr);
  }

  /// Beneath a lateral table function, DuckDB leaves columns as an operator's number and a
  /// position.
  ExprPtr unresolvedReference(const Json& expr) {
    if (input_.empty() && lambda_ == nullptr) return column(0, expr);
    const Json& binding = member(expr, "binding");
    if (unsignedAt(binding, "table_index") != inputIndex_ || unsignedAt(expr, "depth") != 0 ||
        lambda_ != nullptr) {
      unsupported("these arguments of a table function");
    }
    return column(unsignedAt(binding, "column_index"), expr);
  }

  /// DuckDB passes what the body captures as further arguments. The body counts the parameters from
  /// the last, and then those.
  ExprPtr withLambda(const Json& expr, const Json& state) {
    allowOnly(state, "a lambda", {"return_type", "lambda_expr", "has_index", "has_initial"});
    const std::string name(textAt(expr, "name"));
    std::vector<ExprPtr> args = children(expr);
    const auto flag = [&](const char* key) {
      return findMember(state, key) != nullptr && flagAt(state, key) ? 1 : 0;
    };
    if (args.at(0)->type.id() != TypeId::List)
      unsupported(concat(name, " of ", args[0]->type.name()));
    std::vector<Type> types{args[0]->type.element()};
    if (name.ends_with("reduce")) types.insert(types.begin(), resultType(expr));
    if (flag("has_index") != 0) types.emplace_back(TypeId::Int64);
    std::vector<ExprPtr> parts;
    parts.reserve(types.size() + 1);
    for (const Type& type : types)
      parts.push_back(call(concat('@', ++lambdaParameters_), type, {}));
    std::vector<ExprPtr> inputs(parts.rbegin(), parts.rend());
    const auto captured = args.begin() + 1 + flag("has_initial");
    inputs.insert(inputs.end(), captured, args.end());
    args.erase(captured, args.end());
    const auto* outer = std::exchange(lambda_, &inputs);
    parts.push_back(translate(member(state, "lambda_expr")));
    lambda_ = outer;
    args.push_back(call(std::string(kLambdaFunction), parts.back()->type, parts));
    return call(name, resultType(expr), std::move(args));
  }

  ExprPtr listAggregate(const Json& expr, const Json& aggregate) {
    std::vector<ExprPtr> args = children(expr);
    for (ExprPtr& constant : boundConstants(aggregate, textAt(aggregate, "name")))
      args.push_back(std::move(constant));
    return call("list_aggr", resultType(expr), std::move(args));
  }

  /// A search of a constant list is an IN, but for its NULLs.
  static ExprPtr asInList(const Expr& search) {
    const bool isSearch = search.isCall("contains") || search.isCall("list_contains") ||
                          search.isCall("array_contains");
    if (!isSearch || search.args[0]->type != Type::list(search.args[1]->type)) return nullptr;
    const auto* packed = std::get_if<std::string>(&search.args[0]->value);
    std::vector args{search.args[1]};
    for (Scalar& element : unpackScalars(packed != nullptr ? *packed : "", search.args[0]->type)) {
      if (!isNull(element)) args.push_back(literal(std::move(element), args[0]->type));
    }
    return args.size() > 1 ? call("in", TypeId::Boolean, std::move(args)) : nullptr;
  }

  ExprPtr function(const Json& expr) {
    allowOnly(expr, "a function", kExprKeys,
              {"children", "name", "arguments", "original_arguments", "catalog_name", "schema_name",
               "has_serialize", "function_data", "is_operator"});
    if (ExprPtr value = randomValue(textAt(expr, "name"))) return value;
    if (textAt(expr, "name") == "alias") {  // Its own, or else that of its argument.
      for (const Json* named : {&expr, &listAt(expr, "children").at(0)}) {
        const Json* alias = findMember(*named, "alias");
        if (alias != nullptr && !textOf(*alias).empty())
          return literal(std::string(textOf(*alias)), TypeId::Varchar);
      }
    }
    if (const Json* state = findMember(expr, "function_data")) {
      if (findMember(*state, "lambda_expr") != nullptr) return withLambda(expr, *state);
      if (const Json* bound = findMember(*state, "bind_data"))
        return listAggregate(expr, member(*bound, "aggr_expr"));
    }
    std::string name = functionName(expr);
    std::vector<ExprPtr> args = children(expr);
    // These two get the name of each named argument before it.
    const auto nameArgument = [&](size_t i, std::string_view given) {
      args.insert(args.begin() + static_cast<ptrdiff_t>(i),
                  literal(std::string(given), TypeId::Varchar));
    };
    if (name == "union_value") {
      nameArgument(
          0, textAt(listAt(member(member(expr, "return_type"), "type_info"), "child_types").at(1),
                    "first"));
    }
    for (size_t i = args.size(); name == "struct_update" && i-- > 1;)
      nameArgument(i, textAt(listAt(expr, "children")[i], "alias"));
    const ExprPtr result = call(std::move(name), resultType(expr), std::move(args));
    if (isVolatileFunction(result->function) && !result->isCall("current_query"))
      return withEffect(result);
    const ExprPtr in = asInList(*result);
    return in ? in : result;
  }

  ExprPtr cast(const Json& expr) {
    allowOnly(expr, "a cast", kExprKeys, {"child", "try_cast"});
    ExprPtr value = translate(member(expr, "child"));
    const Type type = resultType(expr);
    if (value->type == type && type.id() != TypeId::Other) return value;
    const ExprPtr result =
        call(flagAt(expr, "try_cast") ? "try_cast" : "cast", type, {std::move(value)});
    const ExprPtr half = asHalfOfMd5(result);
    return half ? half : result;
  }

  /// `md5_number_lower` and `md5_number_upper` are macros, which slice a text of 128 bits.
  static ExprPtr asHalfOfMd5(ExprPtr part) {
    if (part->type != TypeId::UInt64 || part->args[0]->type.name() != "BIT") return nullptr;
    ExprPtr slice;
    for (const char* name : {"cast", "cast", "array_slice", "cast", "cast", "md5_number"}) {
      if (!part->isCall(name)) return nullptr;
      if (part->args.size() == 3 && part->args[0]->args.size() == 1 &&
          part->args[0]->args[0]->type.name() == "BIT")
        slice = part;
      part = part->args[0];
    }
    const auto isBound = [&](size_t open, Int128 bit) {
      return slice && slice->args[open]->type.isNested() &&
             slice->args[3 - open]->value == Scalar(bit);
    };
    if (!isBound(1, 64) && !isBound(2, 65)) return nullptr;
    return call(isBound(1, 64) ? "md5_number_lower" : "md5_number_upper", TypeId::UInt64, {part});
  }

  ExprPtr comparison(const Json& expr) {
    allowOnly(expr, "a comparison", kExprKeys, {"left", "right"});
    ExprPtr left = translate(member(expr, "left"));
    return translateComparison(textAt(expr, "type"), left, translate(member(expr, "right")));
  }

  /// What DuckDB derives from a long OR is a chain of pairs, which is flattened here.
  ExprPtr conjunction(const Json& expr) {
    const std::string_view type = textAt(expr, "type");
    std::vector<ExprPtr> args;
    for (std::vector<const Json*> pending{&expr}; !pending.empty();) {
      const Json& next = *pending.back();
      pending.pop_back();
      if (textAt(next, "type") != type) {
        args.push_back(translate(next));
        continue;
      }
      allowOnly(next, "a conjunction", kExprKeys, {"children"});
      const JsonArray& parts = listAt(next, "children");
      for (size_t i = parts.size(); i-- > 0;) pending.push_back(&parts[i]);
    }
    if (args.size() == 1) return args[0];
    return call(type == "CONJUNCTION_AND" ? "and" : "or", TypeId::Boolean, std::move(args));
  }

  ExprPtr between(const Json& expr) {
    allowOnly(expr, "BETWEEN", kExprKeys,
              {"input", "lower", "upper", "lower_inclusive", "upper_inclusive"});
    const ExprPtr value = translate(member(expr, "input"));
    const auto bound = [&](std::string_view side, std::string_view strict) {
      const bool inclusive = flagAt(expr, concat(side, "_inclusive"));
      return translateComparison(concat(strict, inclusive ? "OREQUALTO" : ""), value,
                                 translate(member(expr, side)));
    };
    return call("and", TypeId::Boolean,
                {bound("lower", "COMPARE_GREATERTHAN"), bound("upper", "COMPARE_LESSTHAN")});
  }

  ExprPtr caseExpr(const Json& expr) {
    allowOnly(expr, "CASE", kExprKeys, {"case_checks", "else_expr"});
    std::vector<ExprPtr> args;
    for (const Json& arm : listAt(expr, "case_checks")) {
      args.push_back(translate(member(arm, "when_expr")));
      args.push_back(translate(member(arm, "then_expr")));
    }
    args.push_back(translate(member(expr, "else_expr")));
    return call("case", resultType(expr), std::move(args));
  }

  ExprPtr operatorExpr(const Json& expr) {
    allowOnly(expr, "an operator", kExprKeys, {"children"});
    const std::string_view name = textAt(expr, "type");
    const auto form = [&](const char* function) {
      return call(function, resultType(expr), children(expr));
    };
    if (name == "OPERATOR_NOT") return form("not");
    if (name == "OPERATOR_IS_NULL") return form("is_null");
    if (name == "OPERATOR_IS_NOT_NULL") return negate(form("is_null"));
    if (name == "OPERATOR_COALESCE") return form("coalesce");
    if (name == "OPERATOR_TRY") return form("try");
    if (name != "COMPARE_IN" && name != "COMPARE_NOT_IN") unsupported(name);

    std::vector<ExprPtr> args = children(expr);
    for (ExprPtr& candidate : args) candidate = asType(candidate, args[0]->type);
    ExprPtr in = call("in", TypeId::Boolean, std::move(args));
    return name == "COMPARE_IN" ? in : negate(in);
  }

  const Plan& plan_;
  const Columns& input_;
  std::optional<uint64_t> inputIndex_;
  const std::vector<ExprPtr>* lambda_ = nullptr;  ///< What the columns in its body stand for.
  size_t lambdaParameters_ = 0;
  size_t depth_ = 0;
};

}  // namespace

ExprPtr translateComparison(std::string_view comparison, ExprPtr left, ExprPtr right) {
  static constexpr std::array<std::pair<std::string_view, const char*>, 8> kNames{
      {{"COMPARE_EQUAL", "="},
       {"COMPARE_NOTEQUAL", "<>"},
       {"COMPARE_LESSTHAN", "<"},
       {"COMPARE_LESSTHANOREQUALTO", "<="},
       {"COMPARE_GREATERTHAN", ">"},
       {"COMPARE_GREATERTHANOREQUALTO", ">="},
       {"COMPARE_DISTINCT_FROM", "is_distinct"},
       {"COMPARE_NOT_DISTINCT_FROM", "not_distinct"}}};
  right = asType(right, left->type);
  for (const auto& [theirs, ours] : kNames) {
    if (comparison == theirs) return call(ours, TypeId::Boolean, {left, right});
  }
  unsupported(comparison);
}

ExprPtr translateExpr(const Json& expr, const Plan& plan, const Columns& input,
                      std::optional<uint64_t> inputIndex) {
  return ExprTranslator(plan, input, inputIndex).translate(expr);
}

std::pair<Aggregate::Function, Type> translateAggregate(const Json& expr, const Plan& plan,
                                                        const Columns& input) {
  const std::string name(textAt(expr, "name"));
  allowOnly(expr, name, kExprKeys,
            {"children", "name", "arguments", "original_arguments", "catalog_name", "schema_name",
             "has_serialize", "function_data", "aggregate_type", "filter", "order_bys"});
  ExprTranslator translator(plan, input);
  std::vector<ExprPtr> args = translator.children(expr);
  for (ExprPtr& constant : boundConstants(expr, name)) args.push_back(std::move(constant));
  if (const Json* order = findMember(expr, "order_bys")) args.push_back(translator.sortKey(*order));
  const Json* filter = findMember(expr, "filter");
  return {{.name = name,
           .args = std::move(args),
           .distinct = textAt(expr, "aggregate_type") == "DISTINCT",
           .filter = filter != nullptr ? translator.translate(*filter) : nullptr},
          translateType(member(expr, "return_type"))};
}

void inlineSortKeys(Aggregate::Function& function, const Node& input) {
  const auto* compute = input.as<Compute>();
  if (compute == nullptr || function.args.empty() || !function.args.back()->isColumn()) return;
  for (const auto& [column, value] : compute->definitions) {
    if (column == function.args.back()->column && value->isCall(kSortKeyFunction)) {
      function.args.back() = value;
      return;
    }
  }
}

}  // namespace kiln

// NOLINTEND(misc-no-recursion)
