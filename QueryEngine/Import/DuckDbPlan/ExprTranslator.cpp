#include "QueryEngine/Import/DuckDbPlan/ExprTranslator.h"

#include <algorithm>
#include <array>

#include "QueryEngine/Import/DuckDbPlan/Relation.h"
#include "QueryEngine/Plan/TypeNames.h"
#include "Shared/Limits.h"
#include "Shared/Text.h"

// NOLINTBEGIN(misc-no-recursion): bounded by kMaxExpressionDepth.

namespace kiln {
namespace {

const std::initializer_list<std::string_view> kExprKeys = {"expression_class", "type", "alias",
                                                           "query_location", "return_type"};

Type plainType(std::string_view id) {
  // DuckDB's type for a bare NULL becomes INTEGER wherever it can be seen.
  if (id == "NULL") return TypeId::Int32;
  if (id == "TIMESTAMP_SEC") return TypeId::TimestampS;
  if (std::optional<Type> type = findType(id)) return *type;
  return Type::other(std::string(id));
}

Int128 translateInteger(const Json& value) {
  if (value.is_bool()) return value.get_bool() ? 1 : 0;
  if (value.is_uint64()) return value.get_uint64();
  if (!value.is_object()) return signedOf(value);
  return static_cast<Int128>(UInt128{unsignedAt(value, "upper")} << 64 |
                             unsignedAt(value, "lower"));
}

Int128 translateInterval(const Json& value) {
  const auto months = static_cast<uint32_t>(unsignedAt(value, "months"));
  const auto days = static_cast<uint32_t>(unsignedAt(value, "days"));
  return static_cast<Int128>(UInt128{unsignedAt(value, "micros")} << 64 | UInt128{days} << 32 |
                             months);
}

ExprPtr negate(ExprPtr condition) { return call("not", TypeId::Boolean, {std::move(condition)}); }

void requireSameType(const Expr& a, const Expr& b) {
  if (a.type != b.type) unsupported(concat("mixing ", a.type.name(), " with ", b.type.name()));
}

/// Refuses a function whose meaning is not all in its name and its arguments.
std::string functionName(const Json& expr) {
  std::string name(textAt(expr, "name"));
  if (isVolatileFunction(name)) unsupported(concat("the volatile function ", name));

  // What arithmetic keeps when it is bound follows from its arguments.
  const bool hasState = flagAt(expr, "has_serialize") && !hasFact(name, Fact::DecimalArithmetic);
  if (hasState || !listAt(expr, "original_arguments").empty()) {
    unsupported(concat("the function ", name));
  }
  return name;
}

/// The fraction of a quantile, which is negative if it counts from the greatest value down.
ExprPtr quantileFraction(const Json& state) {
  const JsonArray& fractions = listAt(state, "quantiles");
  if (fractions.size() != 1) unsupported("lists of quantiles");
  ExprPtr given = translateConstant(fractions[0]);
  const auto* integer = std::get_if<Int128>(&given->value);
  if (isNull(given->value) || !given->type.isNumeric()) unsupported("this quantile");
  if (!flagAt(state, "desc")) return given;
  const double size = integer != nullptr ? *integer : std::get<double>(given->value);
  if (size == 0) return literal(1.0, TypeId::Double);
  if (integer == nullptr) return literal(-size, given->type);
  return literal(-*integer, Type::decimal(38, given->type.scale()));
}

/// The argument that DuckDB took out of an aggregate when it bound it, or null.
ExprPtr boundConstant(const Json& expr, std::string_view name) {
  const Json* state = findMember(expr, "function_data");
  if (state == nullptr) {
    functionName(expr);
    return nullptr;
  }
  const bool isQuantile = findMember(*state, "quantiles") != nullptr;
  if (!hasFact(name, Fact::LastIsConstant)) {
    if (isQuantile && !overloadsOf(name).empty()) return nullptr;  // Its name says which.
    unsupported(concat("the aggregate ", name));
  }
  if (isQuantile) {
    allowOnly(*state, name, {"quantiles", "order", "desc"});
    return quantileFraction(*state);
  }
  allowOnly(*state, name, {"separator"});
  return literal(std::string(textAt(*state, "separator")), TypeId::Varchar);
}

class ExprTranslator {
 public:
  ExprTranslator(const Plan& plan, const Columns& input) : plan_(plan), input_(input) {}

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
    return call(std::string(kSortKeyFunction), Type::other("BLOB"), std::move(args));
  }

 private:
  ExprPtr dispatch(const Json& expr) {
    const std::string_view kind = textAt(expr, "expression_class");
    if (kind == "BOUND_REF") return reference(expr);
    if (kind == "BOUND_CONSTANT") return constant(member(expr, "value"));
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

  /// A list can only be an argument of a call that is delegated.
  static ExprPtr constant(const Json& value) {
    const Type type = translateType(member(value, "type"));
    if (type.name() != "LIST" || flagAt(value, "is_null")) return translateConstant(value);
    std::vector<ExprPtr> elements;
    for (const Json& element : listAt(member(value, "value"), "children")) {
      elements.push_back(translateConstant(element));
    }
    return call("list_value", type, std::move(elements));
  }

  ExprPtr reference(const Json& expr) {
    allowOnly(expr, "a column", kExprKeys, {"index"});
    const uint64_t index = unsignedAt(expr, "index");
    if (index >= input_.size()) unsupported("a plan that refers to a column it lacks");
    if (input_[index] == kPseudoColumn) {
      unsupported(concat("the pseudo-column ", textAt(expr, "alias")));
    }
    ExprPtr column = plan_.ref(input_[index]);
    const Type expected = resultType(expr);
    if (expected != column->type) {
      unsupported(concat("using ", column->type.name(), " as ", expected.name()));
    }
    return column;
  }

  ExprPtr function(const Json& expr) {
    allowOnly(expr, "a function", kExprKeys,
              {"children", "name", "arguments", "original_arguments", "catalog_name", "schema_name",
               "has_serialize", "function_data", "is_operator"});
    std::string name = functionName(expr);
    return call(std::move(name), resultType(expr), children(expr));
  }

  ExprPtr cast(const Json& expr) {
    allowOnly(expr, "a cast", kExprKeys, {"child", "try_cast"});
    ExprPtr value = translate(member(expr, "child"));
    const Type type = resultType(expr);
    if (value->type == type && type.id() != TypeId::Other) return value;
    return call(flagAt(expr, "try_cast") ? "try_cast" : "cast", type, {std::move(value)});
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

    ExprPtr in = form("in");
    for (const ExprPtr& candidate : in->args) requireSameType(*in->args[0], *candidate);
    return name == "COMPARE_IN" ? in : negate(in);
  }

  const Plan& plan_;
  const Columns& input_;
  size_t depth_ = 0;
};

}  // namespace

Type translateType(const Json& type) {
  const std::string_view id = textAt(type, "id");
  const Json* info = findMember(type, "type_info");
  if (info == nullptr) return plainType(id);

  if (id == "ENUM") {
    std::vector<std::string> labels;
    for (const Json& label : listAt(*info, "values")) labels.emplace_back(textOf(label));
    return Type::enumeration(std::move(labels));
  }
  if (const std::string_view alias = textAt(*info, "alias"); !alias.empty()) {
    return Type::other(std::string(alias));
  }
  if (id == "DECIMAL") {
    return Type::decimal(static_cast<int>(unsignedAt(*info, "width")),
                         static_cast<int>(unsignedAt(*info, "scale")));
  }
  const Json* collation = findMember(*info, "collation");
  if (collation != nullptr && !textOf(*collation).empty()) {
    return Type::other(concat("VARCHAR COLLATE ", textOf(*collation)));
  }
  return plainType(id);
}

ExprPtr translateConstant(const Json& value) {
  const Type type = translateType(member(value, "type"));
  if (type.id() == TypeId::Other) {
    unsupported(concat("constants of type ", type.name()));
  }
  if (flagAt(value, "is_null")) return literal({}, type);

  const Json& content = member(value, "value");
  if (type.isString()) return literal(std::string(textOf(content)), type);
  if (type.isFloating()) {
    return literal(
        content.is_double() ? content.get_double() : static_cast<double>(translateInteger(content)),
        type);
  }
  return literal(type == TypeId::Interval ? translateInterval(content) : translateInteger(content),
                 type);
}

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
  requireSameType(*left, *right);
  for (const auto& [theirs, ours] : kNames) {
    if (comparison == theirs) return call(ours, TypeId::Boolean, {left, right});
  }
  unsupported(comparison);
}

ExprPtr translateExpr(const Json& expr, const Plan& plan, const Columns& input) {
  return ExprTranslator(plan, input).translate(expr);
}

std::pair<Aggregate::Function, Type> translateAggregate(const Json& expr, const Plan& plan,
                                                        const Columns& input) {
  const std::string name(textAt(expr, "name"));
  allowOnly(expr, name, kExprKeys,
            {"children", "name", "arguments", "original_arguments", "catalog_name", "schema_name",
             "has_serialize", "function_data", "aggregate_type", "filter", "order_bys"});
  ExprTranslator translator(plan, input);
  std::vector<ExprPtr> args = translator.children(expr);
  if (ExprPtr constant = boundConstant(expr, name)) args.push_back(std::move(constant));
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
