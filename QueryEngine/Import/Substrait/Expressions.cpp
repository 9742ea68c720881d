#include <algorithm>

#include "QueryEngine/Import/Builder/Frames.h"
#include "QueryEngine/Import/Builder/Overloads.h"
#include "QueryEngine/Import/Substrait/Translator.h"
#include "QueryEngine/Plan/HostValues.h"

namespace kiln::substrait {
namespace {

/// A formula may use an argument twice, and a struct a type, so a few bytes could stand for any
/// number of terms.
void countTerm(size_t& terms) {
  constexpr size_t kMostTerms = 20'000'000;
  if (++terms > kMostTerms) throw InputError("The expressions of the Substrait plan are too large");
}

void countTerms(const Expr& expr, size_t& terms) {
  expr.type.contains([&](const Type&) {
    countTerm(terms);
    return false;
  });
  for (const ExprPtr& arg : expr.args) countTerms(*arg, terms);
}

ExprPtr partOf(const ExprPtr& value, const Message& step, const Declarations& declarations) {
  const TypeId needed = step.name() == "struct_field" ? TypeId::Struct
                        : step.name() == "map_key"    ? TypeId::Map
                                                      : TypeId::List;
  if (value->type.id() == TypeId::Other) refuse("type ", value->type.name());
  if (value->type.id() != needed)
    malformed("it takes a ", step.name(), " of a ", value->type.name());
  if (needed == TypeId::Map)
    return op("map_extract_value", {value, declarations.constant(step.require("map_key"))});
  if (needed == TypeId::Struct) {
    const size_t member = step["field"].position(value->type.members().size(), "members");
    return op("struct_extract_at", {value, number(member + 1, TypeId::Int64)});
  }
  const int64_t offset = step["offset"].integer;
  return op("list_extract", {value, number(offset < 0 ? offset : offset + 1, TypeId::Int64)});
}

}  // namespace

ExprPtr Translator::expression(const Message& expr, Scope& scope) {
  const Nested level(*this);
  ExprPtr value = expressionOfKind(expr.choice(), scope);
  countTerms(*value, terms_);
  return value;
}

Exprs Translator::expressions(std::span<const Message> list, Scope& scope) {
  Exprs values;
  for (const Message& each : list) values.push_back(expression(each, scope));
  return values;
}

ExprPtr Translator::condition(const Message& expr, Scope& scope) {
  ExprPtr value = expression(expr, scope);
  if (value->isLiteral() && isNull(value->value)) return literal({}, TypeId::Boolean);
  if (value->type != TypeId::Boolean)
    malformed("the ", expr.name(), " is ", value->type.name(), ", not a boolean");
  return value;
}

ExprPtr Translator::expressionOfKind(const Message& kind, Scope& scope) {
  const std::string_view name = kind.name();
  if (name == "literal") return declarations_.constant(kind);
  if (name == "selection") return selection(kind, scope);
  if (name == "scalar_function") {
    Call call = callOf(kind, scope);
    return scalarCall(call);
  }
  if (name == "window_function") return windowFunction(kind, kind, scope);
  if (name == "if_then" || name == "switch_expression") return branches(kind, scope);
  if (name == "cast") return cast(kind, scope);
  if (name == "subquery") return subquery(kind, scope);
  if (name == "nested") return nested(kind.choice(), scope);
  if (name == "lambda") return lambda(kind, scope);
  if (name == "dynamic_parameter") return parameter(kind);
  if (name == "singular_or_list") {
    Exprs args{expression(kind.require("value"), scope)};
    for (const Message& option : kind.all("options")) args.push_back(expression(option, scope));
    return args.size() == 1 ? junction("or", {}) : op("in", args);
  }
  if (name != "multi_or_list") refuse("expression ", name);
  const Exprs values = expressions(kind.all("value"), scope);
  Exprs records;
  for (const Message& record : kind.all("options")) {
    if (record.fields.size() != values.size())
      malformed("a record of a multi_or_list has the wrong number of fields");
    Exprs tests;
    for (const Message& each : record.fields)
      tests.push_back(op("=", {values[tests.size()], expression(each, scope)}));
    records.push_back(junction("and", tests));
  }
  return junction("or", records);
}

ExprPtr Translator::selection(const Message& reference, Scope& scope) {
  if (reference["masked_reference"]) refuse("masked_reference");
  const Message* segment = &reference.require("direct_reference");
  ExprPtr value;
  if (const Message& root = reference["expression"]) {
    value = expression(root, scope);
  } else {
    const Message& first = segment->require("struct_field");
    segment = &first["child"];
    if (const Message& outer = reference["outer_reference"]) {
      if (outer["rel_reference"]) refuse("outer references by rel_reference");
      value = outerField({outer["steps_out"].integer, first["field"].integer}, scope);
    } else if (const Message& bound = reference["lambda_parameter_reference"]) {
      const Exprs& parameters = lambdas_.rbegin()[static_cast<ptrdiff_t>(
          bound["steps_out"].position(lambdas_.size(), "lambdas"))];
      value = parameters[first["field"].position(parameters.size(), "parameters of a lambda")];
    } else {
      value = plan_.ref(scope.columns[first["field"].position(scope.columns.size(), "fields")]);
    }
  }
  for (; *segment; segment = &segment->choice()["child"])
    value = partOf(value, segment->choice(), declarations_);
  return value;
}

ExprPtr Translator::branches(const Message& kind, Scope& scope) {
  const bool isSwitch = kind.name() == "switch_expression";
  std::span<const Message> clauses = kind.all("ifs");
  ExprPtr match = isSwitch ? expression(kind.require("match"), scope) : nullptr;
  // DataFusion writes the value that is matched as a first clause without a result.
  if (!isSwitch && !clauses.empty() && !clauses[0]["then"]) {
    match = expression(clauses[0].require("if"), scope);
    clauses = clauses.subspan(1);
  }
  if (clauses.empty()) malformed(kind.name(), " has no clauses");
  Exprs args;
  for (const Message& clause : clauses) {
    const Message& test = clause.require("if");
    args.push_back(!match ? condition(test, scope)
                          : op("=", {match, isSwitch ? declarations_.constant(test)
                                                     : expression(test, scope)}));
    args.push_back(expression(clause.require("then"), scope));
  }
  args.push_back(kind["else"] ? expression(kind["else"], scope) : literal({}, args[1]->type));
  return op("case", args);
}

ExprPtr Translator::cast(const Message& kind, Scope& scope) {
  const bool givesNull = kind["failure_behavior"].text == "RETURN_NULL";
  const ExprPtr input = expression(kind.require("input"), scope);
  const Type type = declarations_.type(kind.require("type"));
  if (input->type.id() == TypeId::Other) refuse("type ", input->type.name());
  ExprPtr value = converted(input, type);
  if (givesNull && value != input && value->isCall("cast"))
    value = call("try_cast", type, value->args);

  const Message& length = kind["type"].choice()["length"];
  const auto* text = std::get_if<std::string>(&value->value);
  if (!length || (text != nullptr && std::ssize(*text) <= length.integer)) return value;
  const ExprPtr isLong = op(">", {op(type == TypeId::Blob ? "octet_length" : "length", {value}),
                                  number(length.integer, TypeId::Int64)});
  const std::string problem =
      concat("A value is too long for ", kind["type"].choice().name(), '<', length.integer, '>');
  return unless(isLong, givesNull ? literal({}, type) : failure(problem, type), value);
}

ExprPtr Translator::nested(const Message& kind, Scope& scope) {
  if (kind.fields.empty()) malformed("a nested ", kind.name(), " has no values");
  if (kind.name() != "map")
    return op(kind.name() == "list" ? "list_value" : "row", expressions(kind.fields, scope));
  Exprs keys;
  Exprs values;
  for (const Message& entry : kind.fields) {
    keys.push_back(expression(entry.require("key"), scope));
    values.push_back(expression(entry.require("value"), scope));
  }
  return op("map", {op("list_value", keys), op("list_value", values)});
}

ExprPtr Translator::lambda(const Message& kind, Scope& scope) {
  Exprs parts;
  for (const Message& type : kind["parameters"].all("types")) {
    parts.push_back(call(concat('@', ++lambdaParameters_), declarations_.type(type), {}));
  }
  lambdas_.push_back(parts);
  parts.push_back(expression(kind.require("body"), scope));
  lambdas_.pop_back();
  return call(std::string(kLambdaFunction), parts.back()->type, parts);
}

ExprPtr Translator::parameter(const Message& kind) const {
  const Message& reference = kind["parameter_reference"];
  const Type type = declarations_.type(kind.require("type"));
  if (const ExprPtr value = declarations_.boundValue(reference.integer))
    return converted(value, type);
  return parameterRef(reference.position(UINT16_MAX, "possible parameters"), type);
}

Call Translator::callOf(const Message& function, Scope& scope) {
  // Without a phase, producers mean the whole function.
  const std::string& phase = function["phase"].text;
  if (!phase.empty() && phase != "INITIAL_TO_RESULT") refuse("aggregation phase ", phase);
  return {function, declarations_, [&](const Message& value) { return expression(value, scope); }};
}

Aggregate::Function Translator::functionOf(const ExprPtr& shape, const Message& function,
                                           const std::vector<Sort::Key>& order) {
  Aggregate::Function result{plan_.addColumn(shape->function, shape->type), shape->function,
                             shape->args, function["invocation"].text == "DISTINCT"};
  if (result.distinct && result.args.empty())
    malformed("a distinct ", result.name, " has no argument");
  if (result.name == "count" && !result.distinct && result.args[0]->isLiteral() &&
      !isNull(result.args[0]->value)) {
    result = {result.column, kCountRows};
  }
  orderAggregate(result, order);
  return result;
}

ExprPtr Translator::windowFunction(const Message& function, const Message& keys, Scope& scope) {
  std::vector<Window>* windows = std::exchange(scope.windows, nullptr);
  if (windows == nullptr || !lambdas_.empty())
    refuse("window functions outside a project or within one another");
  const Window over{
      expressions(keys.all(keys["partitions"] ? "partitions" : "partition_expressions"), scope),
      sortKeys(keys, scope)};
  const std::string& unit = function["bounds_type"].text;
  const auto boundOf = [&](const Message& bound) -> Window::Bound {
    using enum Window::Bound::Kind;
    if (bound.fields.empty() || bound["unbounded"]) return {Unbounded};
    const Message& kind = bound.choice();
    Window::Bound result{Current, unit == "RANGE" ? Window::Unit::Range : Window::Unit::Rows};
    if (kind.name() == "current_row") return result;
    result.kind = kind.name() == "preceding" ? Preceding : Following;
    result.value = kind["offset_expr"] ? expression(kind["offset_expr"], scope)
                                       : number(kind["offset"].integer, TypeId::Int64);
    return result;
  };
  const Window::Extent frame{boundOf(function["lower_bound"]), boundOf(function["upper_bound"])};
  const bool isWhole =
      frame.start.kind == Window::Bound::Kind::Unbounded && frame.end.kind == frame.start.kind;
  Call call = callOf(function, scope);
  scope.windows = windows;
  return windowCall(call, [&](const ExprPtr& shape) {
    Window single = over;
    Window::Function& added = single.functions.emplace_back(functionOf(shape, function));
    if (added.isAggregate() || hasFact(added.call, Fact::UsesFrame)) {
      if (unit.empty() && !isWhole) throw InputError("its window lacks a bounds_type");
      added.frame = frame;
      resolveFrame(single);
    }
    return plan_.ref(windows->emplace_back(std::move(single)).functions[0].call.column);
  });
}

std::vector<Sort::Key> Translator::sortKeys(const Message& owner, Scope& scope) {
  std::vector<Sort::Key> keys;
  for (const Message& key : owner.all("sorts")) {
    if (key["comparison_function_reference"]) refuse("sorts by a comparison function");
    const std::string& direction = key["direction"].text;
    if (direction.empty()) malformed("a sort field lacks its direction");
    keys.push_back({expression(key.require("expr"), scope), direction.starts_with("DESC"),
                    direction.ends_with("FIRST")});
  }
  return keys;
}

}  // namespace kiln::substrait
