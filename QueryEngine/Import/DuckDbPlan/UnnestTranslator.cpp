// UNNEST, and the table functions that make rows of a list or a series.

#include "QueryEngine/Import/DuckDbPlan/Relation.h"
#include "Shared/Packed.h"
#include "Shared/Text.h"

namespace kiln {
namespace {

constexpr uint64_t kNoPosition = std::numeric_limits<uint64_t>::max();

bool isOneBareRow(const Node& node) {
  const auto* values = node.as<Values>();
  return values != nullptr && values->columns.empty() && values->rows.size() == 1;
}

/// Constant lists as constant rows, of which the optimizer knows more and which all workers share.
Values rowsOf(const Unnest& unnest) {
  Values values;
  std::vector<std::vector<Scalar>> columns;
  for (const auto& [column, list] : unnest.lists) {
    values.columns.push_back(column);
    const auto* packed = std::get_if<std::string>(&list->value);
    columns.push_back(unpackScalars(packed != nullptr ? *packed : "", list->type));
    values.rows.resize(std::max(values.rows.size(), columns.back().size()));
  }
  for (size_t i = 0; i < columns.size(); ++i) {
    columns[i].resize(values.rows.size());
    for (size_t row = 0; row < values.rows.size(); ++row) {
      values.rows[row].push_back(
          literal(std::move(columns[i][row]), unnest.lists[i].value->type.element()));
    }
  }
  return values;
}

/// Adds a column for each of `lists`.
Relation unnested(Relation input, const std::vector<ExprPtr>& lists, Plan& plan) {
  Unnest unnest;
  for (const ExprPtr& list : lists) {
    if (list->type.id() != TypeId::List && list->type.id() != TypeId::Array) {
      unsupported(concat("UNNEST of ", list->type.name()));
    }
    input.columns.push_back(plan.addColumn("unnest", list->type.element()));
    unnest.lists.push_back({input.columns.back(), list});
  }
  const bool isConstant = isOneBareRow(*input.node) && std::ranges::all_of(lists, &Expr::isLiteral);
  input.node =
      isConstant ? makeNode(rowsOf(unnest)) : makeNode(std::move(unnest), std::move(input.node));
  return input;
}

/// Nothing unless the arguments are constants, and the steps all of one size.
std::optional<Series> seriesOf(const Expr& range) {
  std::vector<Int128> args;
  for (const ExprPtr& arg : range.args) {
    if (!arg->isLiteral() || arg->type == TypeId::TimestampTz) return std::nullopt;
    if (isNull(arg->value)) return Series{.step = 1};
    Int128 value = std::get<Int128>(arg->value);
    if (arg->type == TypeId::Interval) {
      const Int128 days = static_cast<int32_t>(value >> 32);
      if (static_cast<int32_t>(value) != 0 || days * (value >> 64) < 0) return std::nullopt;
      value = days * 86'400'000'000 + (value >> 64);
    }
    if (arg->type != TypeId::Int64 && (value >= INT64_MAX || value <= -INT64_MAX))
      return std::nullopt;
    args.push_back(value);
  }
  if (args.size() == 1) args.insert(args.begin(), 0);
  if (args.size() == 2) args.push_back(1);
  if (args[2] == 0) return std::nullopt;
  const Int128 stride = args[2] < 0 ? -args[2] : args[2];
  const Int128 distance =
      (args[2] < 0 ? args[0] - args[1] : args[1] - args[0]) + (range.isCall("range") ? 0 : 1);
  const Int128 count = distance <= 0 ? 0 : (distance + stride - 1) / stride;
  if (count > INT64_MAX) unsupported(concat("so long a ", range.function));
  return Series{0, static_cast<int64_t>(args[0]), static_cast<int64_t>(args[2]),
                static_cast<uint64_t>(count)};
}

Relation seriesRows(Series series, const Field& field, Plan& plan) {
  series.column = plan.addColumn(field.name, TypeId::Int64);
  if (field.type == TypeId::Int64) return {makeNode(series), {series.column}};
  const ColumnId moment = plan.addColumn(field.name, field.type);
  const ExprPtr value = call("make_timestamp", field.type, {plan.ref(series.column)});
  return {makeNode(Compute{{{moment, value}}}, makeNode(series)), {moment}};
}

/// The list function of the same name, but a step of zero is an error here.
ExprPtr rangeCall(std::string_view name, const Type& type, std::vector<ExprPtr> args) {
  for (size_t i = 0; i < args.size(); ++i) {
    args[i] = castIfNeeded(args[i], i == 2 && type != TypeId::Int64 ? TypeId::Interval : type);
  }
  if (args.size() == 3 && (!args[2]->isLiteral() || args[2]->value == Scalar(Int128{0}))) {
    const Type step = args[2]->type;
    const ExprPtr fail = call("error", step, {literal("interval cannot be 0!", TypeId::Varchar)});
    args[2] =
        call("case", step,
             {call("=", TypeId::Boolean, {args[2], literal(Int128{0}, step)}), fail, args[2]});
  }
  return call(std::string(name), Type::list(type), std::move(args));
}

}  // namespace

Relation translateUnnest(const Json& op, Relation input, Plan& plan) {
  allowOnly(op, "UNNEST", kOperatorKeys, {"unnest_index", "expressions"});
  std::vector<ExprPtr> lists;
  for (const Json& each : listAt(op, "expressions")) {
    lists.push_back(translateExpr(member(each, "child"), plan, input.columns));
  }
  return unnested(std::move(input), lists, plan);
}

bool isListFunction(const Json& get) {
  const std::string_view name = textAt(get, "name");
  return name == "unnest" || name == "range" || name == "generate_series";
}

Relation translateListFunction(const Json& get, std::optional<Relation> lateral, Plan& plan) {
  const std::vector<Field> schema = translateSchema(get);
  const size_t count = listAt(get, lateral ? "input_table_types" : "parameters").size();
  std::vector<ExprPtr> args;
  for (size_t i = 0; i < count; ++i) {
    args.push_back(lateral ? plan.ref(realColumn(lateral->columns.at(i)))
                           : translateConstant(listAt(get, "parameters")[i]));
  }
  const std::string_view name = textAt(get, "name");
  std::vector lists{name == "unnest" ? args.at(0) : rangeCall(name, schema.at(0).type, args)};
  const bool isNumbered = unsignedAt(get, "ordinality_idx") != kNoPosition;
  if (isNumbered) {
    const ExprPtr length = call("len", TypeId::Int64, {lists[0]});
    lists.push_back(call("generate_series", Type::list(TypeId::Int64), {bigint(1), length}));
  }
  if (lists.size() != schema.size()) unsupported(concat(name, " with these columns"));

  const Columns outer = lateral ? lateral->columns : Columns();
  const auto series =
      lateral || isNumbered || name == "unnest" ? std::nullopt : seriesOf(*lists[0]);
  Relation rows =
      series ? seriesRows(*series, schema[0], plan)
             : unnested({lateral ? std::move(lateral->node) : makeNode(Values{.rows = {{}}})},
                        lists, plan);
  rows = projectScan(get, std::move(rows.node), plan,
                     [&](size_t field) { return rows.columns[field]; });
  for (const Json& position : listAt(get, "projected_input"))
    rows.columns.push_back(outer.at(unsignedOf(position)));
  return rows;
}

}  // namespace kiln
