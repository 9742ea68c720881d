#include <algorithm>

#include "QueryEngine/Import/Builder/Constants.h"
#include "QueryEngine/Import/Builder/Syntax.h"
#include "QueryEngine/Plan/Functions.h"
#include "QueryEngine/Plan/HostValues.h"
#include "QueryEngine/Plan/TypeNames.h"
#include "QueryEngine/Storage/Column.h"
#include "Shared/Text.h"

namespace kiln {
namespace {

using Syntax = Expression::Syntax;

constexpr size_t kMaxExpressionNodes = 100'000;

Expression valueOf(ExprPtr value, bool adapts = false) {
  return Expression({.kind = Syntax::Kind::Value, .value = std::move(value), .adapts = adapts});
}

Expression textValue(std::string_view text) {
  const ExprPtr value = literal(std::string(text), TypeId::Varchar);
  // Encoding checks that it is UTF-8.
  if (std::ranges::any_of(text, [](char c) { return (c & 0x80) != 0; })) {
    try {
      makeColumn(value->type, {value->value});
    } catch (const InputError&) {
      throw InputError("A string constant is not UTF-8");
    }
  }
  return valueOf(value, true);
}

Expression changed(const Expression& expression, FunctionRef<void(Syntax&)> change) {
  Syntax syntax = expression.syntax();
  change(syntax);
  return Expression(std::move(syntax));
}

void requireAggregate(const Syntax& syntax, std::string_view method) {
  if (syntax.kind != Syntax::Kind::Aggregate)
    throw InputError(concat(method, " needs an aggregate"));
}

Expression userCall(Syntax::Kind kind, const auto& function, std::vector<Expression> args) {
  if (args.size() != function.parameterTypes.size()) {
    throw InputError(concat("The function ", function.name, " takes ",
                            function.parameterTypes.size(), " arguments, but got ", args.size()));
  }
  Syntax syntax{
      .kind = kind, .name = concat(UserFunction::kPrefix, function.name), .args = std::move(args)};
  for (const std::string& type : function.parameterTypes) syntax.types.push_back(parseType(type));
  syntax.types.push_back(parseType(function.resultType));
  return Expression(std::move(syntax));
}

}  // namespace

Expression::Expression(Syntax syntax) {
  syntax.depth = syntax.nodes = 1;
  const auto count = [&](const Expression& part) {
    syntax.depth = std::max(syntax.depth, part.syntax().depth + 1);
    syntax.nodes += part.syntax().nodes;
  };
  std::ranges::for_each(syntax.args, count);
  std::ranges::for_each(syntax.order, count);
  if (syntax.filter) count(*syntax.filter);
  if (const std::optional<Over>& window = syntax.window) {
    std::ranges::for_each(window->partitionBy, count);
    std::ranges::for_each(window->orderBy, count);
    if (window->start.distance) count(*window->start.distance);
    if (window->end.distance) count(*window->end.distance);
  }
  if (syntax.depth > kMaxPlanDepth || syntax.nodes > kMaxExpressionNodes) {
    throw InputError(concat("An expression has more than ", kMaxPlanDepth, " levels or ",
                            kMaxExpressionNodes, " terms"));
  }
  syntax_ = std::make_shared<const Syntax>(std::move(syntax));
}

Expression::Expression(std::nullptr_t) : Expression(valueOf(literal({}, TypeId::Int32), true)) {}
Expression::Expression(bool value) : Expression(valueOf(literal(Int128{value}, TypeId::Boolean))) {}
Expression::Expression(int value)
    : Expression(valueOf(literal(Int128{value}, TypeId::Int32), true)) {}
Expression::Expression(double value) : Expression(valueOf(literal(value, TypeId::Double))) {}
Expression::Expression(std::string_view text) : Expression(textValue(text)) {}

Expression Expression::integer(uint64_t bits, bool isSigned) {
  const Int128 value = isSigned ? Int128{static_cast<int64_t>(bits)} : Int128{bits};
  return valueOf(literal(value, value > INT64_MAX ? TypeId::UInt64 : TypeId::Int64));
}

Expression Expression::with(std::string_view function, const Expression& other) const {
  // A long chain of ANDs or ORs is one call, and so is not deep.
  const bool chains = (function == "and" || function == "or") &&
                      syntax_->kind == Syntax::Kind::Call && syntax_->name == function;
  std::vector<Expression> args = chains ? syntax_->args : std::vector{*this};
  args.push_back(other);
  return dsl::call(function, std::move(args));
}

Expression Expression::operator-() const { return dsl::call("-", {*this}); }
Expression Expression::operator!() const { return dsl::call("not", {*this}); }
Expression Expression::orNull() const { return dsl::call("try", {*this}); }
Expression Expression::isNull() const { return dsl::call("is_null", {*this}); }
Expression Expression::like(const Expression& pattern) const { return with("~~", pattern); }

Expression Expression::isNotDistinctFrom(const Expression& other) const {
  return with("not_distinct", other);
}

Expression Expression::between(const Expression& least, const Expression& greatest) const {
  return *this >= least && *this <= greatest;
}

Expression Expression::in(std::vector<Expression> candidates) const {
  if (candidates.empty()) return false;
  candidates.insert(candidates.begin(), *this);
  return dsl::call("in", std::move(candidates));
}

Expression Expression::cast(std::string_view type) const {
  return Expression({.kind = Syntax::Kind::Cast, .args = {*this}, .types = {parseType(type)}});
}

Expression Expression::as(std::string_view name) const {
  return changed(*this, [&](Syntax& syntax) { syntax.alias = name; });
}

Expression Expression::distinct() const {
  requireAggregate(*syntax_, "distinct()");
  return changed(*this, [](Syntax& syntax) { syntax.distinct = true; });
}

Expression Expression::where(const Expression& condition) const {
  requireAggregate(*syntax_, "where()");
  return changed(*this, [&](Syntax& syntax) {
    syntax.filter = syntax.filter ? *syntax.filter && condition : condition;
  });
}

Expression Expression::orderBy(std::vector<Expression> keys) const {
  requireAggregate(*syntax_, "orderBy()");
  return changed(*this, [&](Syntax& syntax) { syntax.order = keys; });
}

Expression Expression::over(const Over& window) const {
  if (syntax_->kind != Syntax::Kind::WindowFunction) requireAggregate(*syntax_, "over()");
  for (const FrameEdge& edge : {window.start, window.end}) {
    const bool isAway =
        edge.kind == FrameEdge::Kind::Preceding || edge.kind == FrameEdge::Kind::Following;
    if (isAway != edge.distance.has_value())
      throw InputError(
          "A frame's edge has a distance if it precedes or follows, and otherwise none");
  }
  return changed(*this, [&](Syntax& syntax) { syntax.window = window; });
}

Expression Expression::ignoreNulls() const {
  if (syntax_->kind != Syntax::Kind::WindowFunction)
    throw InputError("ignoreNulls() needs a window function");
  return changed(*this, [](Syntax& syntax) { syntax.ignoresNulls = true; });
}

Expression Expression::operator[](const Expression& key) const { return with("[]", key); }

Expression Expression::descending() const {
  return changed(*this, [](Syntax& syntax) { syntax.descending = true; });
}

Expression Expression::nullsFirst() const {
  return changed(*this, [](Syntax& syntax) { syntax.nullsFirst = true; });
}

namespace dsl {

Expression col(std::string_view name) {
  return Expression({.kind = Syntax::Kind::Column, .name = std::string(name)});
}

Expression param(size_t index, std::string_view type) {
  if (index >= UINT16_MAX)
    throw InputError(concat("A plan has at most ", UINT16_MAX, " parameters"));
  return valueOf(parameterRef(index, parseType(type)));
}

Expression decimal(std::string_view digits) {
  if (ExprPtr value = decimalLiteral(digits)) return valueOf(std::move(value));
  throw InputError(concat('"', digits, "\" is no DECIMAL of up to 38 digits"));
}

Expression date(std::string_view text) {
  if (ExprPtr value = dateLiteral(text)) return valueOf(std::move(value));
  throw InputError(concat('"', text, "\" is no date of the form YYYY-MM-DD"));
}

Expression timestamp(int64_t microsecondsSince1970) {
  return valueOf(literal(Int128{microsecondsSince1970}, TypeId::Timestamp));
}

Expression interval(int32_t months, int32_t days, int64_t microseconds) {
  const UInt128 bits = UInt128{static_cast<uint64_t>(microseconds)} << 64 |
                       UInt128{static_cast<uint32_t>(days)} << 32 | static_cast<uint32_t>(months);
  return valueOf(literal(static_cast<Int128>(bits), TypeId::Interval));
}

Expression listOf(std::vector<Expression> elements) {
  if (!elements.empty()) return call("list_value", std::move(elements));
  return valueOf(literal("", Type::list(TypeId::Int32)), true);
}

Expression structOf(std::vector<Expression> members) {
  return call("struct_pack", std::move(members));
}

Expression lambda(std::vector<std::string> parameters, const Expression& body) {
  Syntax syntax{.kind = Syntax::Kind::Lambda};
  for (const std::string& name : parameters) syntax.args.push_back(col(name));
  syntax.args.push_back(body);
  return Expression(std::move(syntax));
}

Expression windowFunction(std::string_view function, std::vector<Expression> args) {
  return Expression({.kind = Syntax::Kind::WindowFunction,
                     .name = std::string(function),
                     .args = std::move(args)});
}

Expression rowNumber() { return windowFunction("row_number"); }

FrameEdge preceding(const Expression& distance) { return {FrameEdge::Kind::Preceding, distance}; }
FrameEdge following(const Expression& distance) { return {FrameEdge::Kind::Following, distance}; }
FrameEdge currentRow() { return {FrameEdge::Kind::Current}; }
FrameEdge unbounded() { return {}; }

Expression grouping(std::vector<Expression> keys) {
  constexpr size_t kMostKeys = 63;
  if (keys.empty() || keys.size() > kMostKeys)
    throw InputError(concat("grouping() takes 1 to ", kMostKeys, " keys"));
  return Expression({.kind = Syntax::Kind::Grouping, .name = "grouping", .args = std::move(keys)});
}

Expression call(std::string_view function, std::vector<Expression> args, std::string_view type) {
  return Expression({.kind = Syntax::Kind::DeclaredCall,
                     .name = std::string(function),
                     .args = std::move(args),
                     .types = {parseType(type)}});
}

Expression call(std::string_view function, std::vector<Expression> args) {
  if (ExprPtr drawn = args.empty() ? randomValue(function) : nullptr)
    return valueOf(std::move(drawn));
  return Expression(
      {.kind = Syntax::Kind::Call, .name = std::string(function), .args = std::move(args)});
}

Expression call(const BitcodeFunction& function, std::vector<Expression> args) {
  return userCall(Syntax::Kind::TypedCall, function, std::move(args));
}

Expression aggregate(const BitcodeAggregate& function, std::vector<Expression> args) {
  return userCall(Syntax::Kind::Aggregate, function, std::move(args));
}

Expression ifElse(const Expression& condition, const Expression& then,
                  const Expression& otherwise) {
  std::vector<Expression> args{condition, then};
  const Syntax& rest = otherwise.syntax();
  if (rest.kind == Syntax::Kind::Call && rest.name == "case") {
    args.insert(args.end(), rest.args.begin(), rest.args.end());
  } else {
    args.push_back(otherwise);
  }
  return call("case", std::move(args));
}

Expression aggregate(std::string_view function, std::vector<Expression> args) {
  return Expression(
      {.kind = Syntax::Kind::Aggregate, .name = std::string(function), .args = std::move(args)});
}

Expression count() { return aggregate(kCountRows, {}); }
Expression count(const Expression& value) { return aggregate("count", {value}); }
Expression sum(const Expression& value) { return aggregate("sum", {value}); }
Expression avg(const Expression& value) { return aggregate("avg", {value}); }
Expression median(const Expression& value) { return aggregate("median", {value}); }
Expression min(const Expression& value) { return aggregate("min", {value}); }
Expression max(const Expression& value) { return aggregate("max", {value}); }

}  // namespace dsl
}  // namespace kiln
