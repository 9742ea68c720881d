#include "QueryEngine/DuckDb/ExprToSql.h"

#include <functional>
#include <span>

#include "QueryEngine/Plan/Functions.h"
#include "QueryEngine/Plan/HostValues.h"
#include "Shared/Packed.h"
#include "Shared/Text.h"
#include "Shared/Unsupported.h"
#include "kiln/Error.h"

// NOLINTBEGIN(misc-no-recursion): as deep as the expression.

namespace kiln {
namespace {

std::string cast(std::string_view keyword, const std::string& value, const Type& type) {
  if (type.id() == TypeId::Other && type.name() != "VARIANT" && type.name() != "GEOMETRY")
    throw notSupported("casts to ", type.name());
  return concat(keyword, '(', value, " AS ", type.name(), ')');
}

std::string literalToSql(const Scalar& value, const Type& type) {
  if (isNull(value)) return cast("CAST", "NULL", type);
  if (!type.isNested()) return cast("CAST", quoteString(toString(value, type)), type);
  size_t position = 0;
  const std::string items =
      join(unpackScalars(std::get<std::string>(value), type), ", ",
           [&](const Scalar& item) { return literalToSql(item, type.itemType(position++)); });
  if (type.id() == TypeId::Struct && type.members()[0].name.empty())
    return concat("row(", items, ')');
  if (type.id() == TypeId::Map)
    return concat("map_from_entries(",
                  cast("CAST", concat('[', items, ']'), Type::list(type.element())), ')');
  return cast("CAST", concat(type.id() == TypeId::Struct ? "row(" : "list_value(", items, ')'),
              type);
}

/// The new members of a struct are its last, and have the names of their arguments.
void nameMembers(const Expr& expr, std::vector<std::string>& args) {
  if (expr.type.id() != TypeId::Struct) throw notSupported("a value of type ", expr.type.name());
  const std::vector<Field>& members = expr.type.members();
  for (size_t i = expr.isCall("struct_insert") ? 1 : 0; i < args.size(); ++i) {
    args[i] = concat(quoteName(members[members.size() - args.size() + i].name), " := ", args[i]);
  }
}

std::string caseToSql(const std::vector<std::string>& args) {
  std::string sql = "CASE";
  for (size_t i = 0; i + 1 < args.size(); i += 2) {
    sql += concat(" WHEN ", args[i], " THEN ", args[i + 1]);
  }
  return concat(sql, " ELSE ", args.back(), " END");
}

std::string quoteFunction(std::string_view name) {
  return quoteName(
      name.substr(name.starts_with(UserFunction::kPrefix) ? UserFunction::kPrefix.size() : 0));
}

std::string callToSql(const std::string& function, const std::vector<std::string>& args) {
  const auto list = [&args](size_t first, std::string_view separator) {
    return concat('(', join(std::span(args).subspan(first), separator, std::identity()), ')');
  };
  if (function == "and") return list(0, " AND ");
  if (function == "or") return list(0, " OR ");
  if (function == "is_distinct") return list(0, " IS DISTINCT FROM ");
  if (function == "not_distinct") return list(0, " IS NOT DISTINCT FROM ");
  if (hasFact(function, Fact::Compares)) return list(0, concat(' ', function, ' '));
  if (function == "case") return caseToSql(args);
  if (function == "is_null") return concat('(', args.at(0), " IS NULL)");
  if (function == "not") return concat("(NOT ", args.at(0), ')');
  if (function == "in") return concat('(', args.at(0), " IN ", list(1, ", "), ')');
  const bool isKeyword = function == "coalesce" || function == "try";
  return (isKeyword ? function : quoteFunction(function)) + list(0, ", ");
}

}  // namespace

std::string toSql(const Expr& expr, FunctionRef<std::string(const Expr&)> column) {
  if (expr.isColumn()) return column(expr);
  if (expr.isLiteral()) return literalToSql(expr.value, expr.type);
  if (expr.isLambdaParameter()) return quoteName(expr.function);
  if (expr.isCall(kOrderKeyFunction) || expr.isCall(kEffectFunction) || expr.isCall("retype"))
    return toSql(*expr.args.at(0), column);
  if (expr.isCall("aggregate_all") || expr.isCall("aggregate_distinct")) {
    const Expr& function = *expr.args.at(0);
    // Only DuckDB's optimizer may call that one.
    const std::string name = function.isCall("sum_no_overflow") ? "sum" : function.function;
    return concat(
        quoteFunction(name), expr.isCall("aggregate_distinct") ? "(DISTINCT " : "(",
        join(function.args, ", ", [&](const ExprPtr& arg) { return toSql(*arg, column); }), ')',
        expr.args.at(1)->isLiteral() ? "" : concat(" FILTER (", toSql(*expr.args[1], column), ')'));
  }
  if (expr.isCall(kWindowFunction)) {
    return cast("CAST", spellWindow(expr, [&](const ExprPtr& arg) { return toSql(*arg, column); }),
                expr.type);
  }
  std::vector<std::string> args;
  args.reserve(expr.args.size());
  for (const ExprPtr& arg : expr.args) args.push_back(toSql(*arg, column));
  if (expr.isCall("cast") || expr.isCall("try_cast")) {
    return cast(expr.function, args.at(0), expr.type);
  }
  if ((expr.isCall("array_slice") || expr.isCall("list_slice")) && args.size() >= 3) {
    // An empty list stands for a bound that is left out, and only the parser can make that.
    const auto bound = [&](size_t i) {
      return expr.args[i]->type.isNested() || expr.args[i]->isCall("list_value") ? "" : args[i];
    };
    const std::string end =
        args.size() == 3 ? bound(2) : concat(bound(2).empty() ? "-" : bound(2), " : ", args[3]);
    return concat("((", args[0], ")[", bound(1), " : ", end, "])");
  }
  if (expr.isCall(kLambdaFunction)) {
    return concat("lambda ", join(std::span(args).first(args.size() - 1), ", ", std::identity()),
                  " : ", args.back());
  }
  if (expr.isCall("struct_pack") || expr.isCall("struct_insert")) nameMembers(expr, args);
  if (expr.isCall("struct_update") || expr.isCall("union_value")) {
    for (size_t end = args.size(); end >= 2; end -= 2) {
      args[end - 1] = concat(quoteName(toString(expr.args[end - 2]->value, TypeId::Varchar)),
                             " := ", args[end - 1]);
      args.erase(args.begin() + static_cast<ptrdiff_t>(end - 2));
    }
  }
  // Bound again over arguments that are already cast, decimal arithmetic may gain a digit.
  const std::string sql = callToSql(expr.function, args);
  return expr.type.id() == TypeId::Decimal ? cast("CAST", sql, expr.type) : sql;
}

}  // namespace kiln

// NOLINTEND(misc-no-recursion)
