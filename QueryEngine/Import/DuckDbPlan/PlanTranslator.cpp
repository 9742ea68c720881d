#include "QueryEngine/Import/DuckDbPlan/PlanTranslator.h"

#include <algorithm>
#include <map>

#include "QueryEngine/Import/DuckDbPlan/ExprTranslator.h"
#include "QueryEngine/Import/DuckDbPlan/Relation.h"
#include "QueryEngine/Plan/PlanDocument.h"
#include "Shared/Limits.h"
#include "Shared/Text.h"
#include "kiln/Error.h"

// NOLINTBEGIN(misc-no-recursion): bounded by kMaxOperatorDepth.

namespace kiln {
namespace {

[[noreturn]] void unsupportedOperator(std::string_view type) {
  std::string name(type.starts_with("LOGICAL_") ? type.substr(sizeof "LOGICAL_" - 1) : type);
  std::ranges::replace(name, '_', ' ');
  unsupported(name == "CHUNK GET" ? "reading the rows of DESCRIBE or SHOW" : name);
}

std::optional<uint64_t> translateBound(const Json& bound) {
  const std::string_view kind = textAt(bound, "type");
  if (kind == "UNSET") return std::nullopt;
  if (kind != "CONSTANT_VALUE") unsupported("a LIMIT or OFFSET that is computed or a percentage");
  return unsignedAt(bound, "constant_integer");
}

std::vector<std::string> outputAliases(const Json& op, const Plan& plan) {
  const std::string_view type = textAt(op, "type");
  if (type == "LOGICAL_ORDER_BY" || type == "LOGICAL_TOP_N" || type == "LOGICAL_LIMIT" ||
      type == "LOGICAL_DISTINCT") {
    return outputAliases(listAt(op, "children").at(0), plan);
  }
  if (type != "LOGICAL_PROJECTION" || listAt(op, "expressions").size() != plan.outputs.size()) {
    return {};
  }
  std::vector<std::string> aliases;
  for (const Json& value : listAt(op, "expressions")) {
    const Type& own = plan.columns[plan.outputs[aliases.size()].column].type;
    const Json* given = findMember(value, "return_type");
    if (given == nullptr || own.id() == TypeId::Other || textAt(*given, "id") == "NULL" ||
        translateType(*given) != own) {
      return {};
    }
    aliases.emplace_back(textAt(value, "alias"));
  }
  return aliases;
}

/// DuckDB stops a recursion, which may have no end, once a LIMIT has its rows.
bool streamsFromRecursion(const Plan& plan, const Node& node) {
  if (const auto* scan = node.as<SharedScan>())
    return streamsFromRecursion(plan, *plan.shared[scan->index]);
  const auto streams = [&](const NodePtr& input) { return streamsFromRecursion(plan, *input); };
  return node.as<Recursion>() ||
         (!node.as<Aggregate>() && !node.as<Sort>() && std::ranges::any_of(node.inputs, streams));
}

/// Whether it is a list's elements, or what is worked out row by row from those, for each row of a
/// delimiter scan.
bool onlyExpandsDelimiter(const Json& op, bool expands = false) {
  const std::string_view type = textAt(op, "type");
  if (type == "LOGICAL_DELIM_GET") return expands;
  const bool unnests = type == "LOGICAL_UNNEST" || (type == "LOGICAL_GET" && isListFunction(op));
  const JsonArray& children = listAt(op, "children");
  return (unnests || type == "LOGICAL_PROJECTION" || type == "LOGICAL_FILTER") &&
         children.size() == 1 && onlyExpandsDelimiter(children[0], expands || unnests);
}

class PlanTranslator {
 public:
  TranslatedPlan run(const Json& root) {
    Relation result = translate(root);
    plan_.root = std::move(result.node);
    for (const ColumnId column : result.columns) plan_.outputs.push_back({"", realColumn(column)});
    forEachNode(plan_, [this](Node& node) { drawRandomBits(node, plan_); });
    target_.aliases = outputAliases(root, plan_);
    return std::move(target_);
  }

  /// Tries each operator on its own, over inputs whose columns are unknown, for what it lacks.
  static void survey(const Json& op, Causes& causes) {
    for (const Json& input : listAt(op, "children")) survey(input, causes);
    const std::string_view type = textAt(op, "type");
    if (type == "LOGICAL_DELIM_GET" || type == "LOGICAL_CTE_REF" ||
        (type == "LOGICAL_GET" && isListFunction(op) && !listAt(op, "children").empty())) {
      return;  // These are nothing on their own.
    }
    PlanTranslator alone;
    alone.surveys_ = true;
    alone.plan_.addColumn("unknown", TypeId::Boolean);
    // Grouping sets would copy an input that is not there.
    if (type != "LOGICAL_AGGREGATE_AND_GROUP_BY" &&
        causes.attempt([&] { alone.plan_.root = alone.translate(op).node; })) {
      if (type == "LOGICAL_GET") addLackingColumns(alone.plan_, causes);
    } else {
      alone.surveyParts(op, causes);
    }
  }

 private:
  /// Tries each expression of an operator on its own, and the parts of those that fail.
  void surveyParts(const Json& whole, Causes& causes) {
    const auto visit = [&](const Json& part) {
      if (!part.is_structured()) return;
      const Json* kind = part.is_object() ? findMember(part, "expression_class") : nullptr;
      if (kind == nullptr && part.is_object() && findMember(part, "children") != nullptr) return;
      if (kind == nullptr || textOf(*kind) == "BOUND_UNNEST" ||
          !causes.attempt([&] { tryAlone(part, textOf(*kind)); })) {
        surveyParts(part, causes);
      }
    };
    if (whole.is_array()) return void(std::ranges::for_each(whole.as_array(), visit));
    for (const auto& entry : whole.as_object()) visit(entry.value());
  }

  void tryAlone(const Json& expr, std::string_view kind) {
    if (kind == "BOUND_AGGREGATE") {
      translateAggregate(expr, plan_, {});
    } else if (kind == "BOUND_WINDOW") {
      translateWindowExpr(expr, plan_, {});
    } else {
      translateExpr(expr, plan_, {});
    }
  }

  /// The left side of a delimiter join, and its expressions whose distinct values the right reads.
  struct Delimiter {
    SharedRows rows;
    const JsonArray* keys;
    std::optional<Relation> itself;  ///< In place of `rows`, if the right side takes it row by row.
  };

  Relation translate(const Json& op) {
    if (++depth_ > kMaxOperatorDepth) {
      unsupported(concat("operators nested more than ", kMaxOperatorDepth, " deep"));
    }
    using Method = Relation (PlanTranslator::*)(const Json&);
    static const std::map<std::string_view, Method> kMethods{
        {"LOGICAL_GET", &PlanTranslator::scan},
        {"LOGICAL_DUMMY_SCAN", &PlanTranslator::oneRow},
        {"LOGICAL_EMPTY_RESULT", &PlanTranslator::noRows},
        {"LOGICAL_EXPRESSION_GET", &PlanTranslator::values},
        {"LOGICAL_FILTER", &PlanTranslator::filter},
        {"LOGICAL_PROJECTION", &PlanTranslator::projection},
        {"LOGICAL_AGGREGATE_AND_GROUP_BY", &PlanTranslator::aggregate},
        {"LOGICAL_DISTINCT", &PlanTranslator::distinct},
        {"LOGICAL_WINDOW", &PlanTranslator::window},
        {"LOGICAL_ORDER_BY", &PlanTranslator::order},
        {"LOGICAL_TOP_N", &PlanTranslator::topN},
        {"LOGICAL_LIMIT", &PlanTranslator::limit},
        {"LOGICAL_CROSS_PRODUCT", &PlanTranslator::crossProduct},
        {"LOGICAL_COMPARISON_JOIN", &PlanTranslator::plainJoin},
        {"LOGICAL_ANY_JOIN", &PlanTranslator::plainJoin},
        {"LOGICAL_ASOF_JOIN", &PlanTranslator::asofJoin},
        {"LOGICAL_DELIM_JOIN", &PlanTranslator::delimiterJoin},
        {"LOGICAL_DELIM_GET", &PlanTranslator::delimiterScan},
        {"LOGICAL_MATERIALIZED_CTE", &PlanTranslator::cte},
        {"LOGICAL_RECURSIVE_CTE", &PlanTranslator::recursion},
        {"LOGICAL_UNNEST", &PlanTranslator::unnest},
        {"LOGICAL_SAMPLE", &PlanTranslator::sample},
        {"LOGICAL_CTE_REF", &PlanTranslator::cteScan},
        {"LOGICAL_UNION", &PlanTranslator::setOperation},
        {"LOGICAL_INTERSECT", &PlanTranslator::setOperation},
        {"LOGICAL_EXCEPT", &PlanTranslator::setOperation}};
    const auto method = kMethods.find(textAt(op, "type"));
    if (method == kMethods.end()) unsupportedOperator(textAt(op, "type"));
    Relation result = (this->*method->second)(op);
    --depth_;
    return result;
  }

  Relation child(const Json& op, size_t position) {
    const JsonArray& children = listAt(op, "children");
    if (position >= children.size()) unsupported(concat(textAt(op, "type"), " without its input"));
    return surveys_ ? Relation{makeNode(Values{})} : translate(children[position]);
  }

  Relation scan(const Json& op) {
    if (!isListFunction(op)) return translateScan(op, target_);
    return translateListFunction(
        op, listAt(op, "children").empty() ? std::nullopt : std::optional(child(op, 0)), plan_);
  }

  Relation unnest(const Json& op) { return translateUnnest(op, child(op, 0), plan_); }

  Relation sample(const Json& op) { return translateSample(op, child(op, 0)); }

  // NOLINTNEXTLINE(readability-convert-member-functions-to-static): one of kMethods.
  Relation oneRow(const Json& /*op*/) { return {makeNode(Values{.rows = {{}}}), {kPseudoColumn}}; }

  Columns columnsOfTypes(const JsonArray& types) {
    Columns columns;
    for (const Json& type : types) {
      columns.push_back(plan_.addColumn(concat("col", columns.size()), translateType(type)));
    }
    return columns;
  }

  Relation noRows(const Json& op) {
    const Columns columns = columnsOfTypes(listAt(op, "return_types"));
    return {makeNode(Values{.columns = columns}), columns};
  }

  Relation values(const Json& op) {
    allowOnly(op, "VALUES", kOperatorKeys, {"table_index", "expr_types", "expressions"});
    const JsonArray& inputs = listAt(op, "children");
    if (inputs.size() != 1 || textAt(inputs[0], "type") != "LOGICAL_DUMMY_SCAN") {
      unsupported("VALUES that hold subqueries or outer columns");
    }
    const Columns columns = columnsOfTypes(listAt(op, "expr_types"));
    Values node{.columns = columns};
    for (const Json& row : listAt(op, "expressions")) {
      std::vector<ExprPtr>& fields = node.rows.emplace_back();
      for (const Json& field : listOf(row))
        fields.push_back(translateExpr(field, plan_, {kPseudoColumn}));
    }
    return {makeNode(std::move(node)), columns};
  }

  Relation filter(const Json& op) {
    allowOnly(op, "a filter", kOperatorKeys, {"expressions", "projection_map"});
    Relation input = child(op, 0);
    std::vector<ExprPtr> conditions;
    for (const Json& condition : listAt(op, "expressions")) {
      conditions.push_back(translateExpr(condition, plan_, input.columns));
    }
    return {filtered(std::move(input.node), conditions),
            selectColumns(input.columns, listAt(op, "projection_map"))};
  }

  Relation projection(const Json& op) {
    allowOnly(op, "a projection", kOperatorKeys, {"table_index", "expressions"});
    Relation input = child(op, 0);
    const Json* index = findMember(listAt(op, "children")[0], "table_index");
    Compute compute;
    Columns columns;
    for (const Json& json : listAt(op, "expressions")) {
      if (passesPseudoColumn(json, input.columns)) {
        columns.push_back(kPseudoColumn);
        continue;
      }
      const ExprPtr value =
          translateExpr(json, plan_, input.columns,
                        index != nullptr ? std::optional(unsignedOf(*index)) : std::nullopt);
      columns.push_back(value->isColumn() ? value->column : columnFor(plan_, json, *value));
      if (!value->isColumn()) compute.definitions.push_back({columns.back(), value});
    }
    if (compute.definitions.empty()) return {std::move(input.node), columns};
    nameGuardedValues(compute, *input.node);
    return {makeNode(std::move(compute), std::move(input.node)), columns};
  }

  /// DuckDB takes the first row of a scalar subquery, and fails if it counts a second. Which row is
  /// the first then cannot matter, so the aggregate needs no order.
  static void nameGuardedValues(const Compute& compute, Node& input) {
    auto* aggregate = input.as<Aggregate>();
    if (aggregate == nullptr || aggregate->functions.size() != 2) return;
    Aggregate::Function& value = aggregate->functions[0];
    const Aggregate::Function& count = aggregate->functions[1];
    const Expr& guard = *compute.definitions[0].value;
    if (value.name != "first" || count.name != kCountRows || count.filter ||
        !guard.isCall("case") || !guard.args[1]->isCall("error")) {
      return;
    }
    const ExprPtr several =
        call(">", TypeId::Boolean,
             {columnRef(count.column, TypeId::Int64), literal(Int128{1}, TypeId::Int64)});
    if (sameExpr(*guard.args[0], *several)) value.name = "only_value";
  }

  static bool passesPseudoColumn(const Json& expr, const Columns& input) {
    if (textAt(expr, "expression_class") != "BOUND_REF") return false;
    const uint64_t index = unsignedAt(expr, "index");
    return index < input.size() && input[index] == kPseudoColumn;
  }

  Relation aggregate(const Json& op) { return translateGrouping(op, child(op, 0), plan_); }
  Relation distinct(const Json& op) { return translateDistinct(op, child(op, 0), plan_); }
  Relation window(const Json& op) { return translateWindows(op, child(op, 0), plan_); }

  Relation sorted(const Json& op, std::optional<uint64_t> rows) {
    Relation input = child(op, 0);
    Sort sort{translateOrder(listAt(op, "orders"), plan_, input.columns), rows};
    return {makeNode(std::move(sort), std::move(input.node)), input.columns};
  }

  Relation order(const Json& op) {
    allowOnly(op, "ORDER BY", kOperatorKeys, {"orders", "projections"});
    Relation result = sorted(op, std::nullopt);
    return {std::move(result.node), selectColumns(result.columns, listAt(op, "projections"))};
  }

  Relation topN(const Json& op) {
    allowOnly(op, "ORDER BY", kOperatorKeys, {"orders", "limit", "offset"});
    // DuckDB refuses either past 2^62, so the sum fits.
    const Limit rows{unsignedAt(op, "offset"), unsignedAt(op, "limit")};
    Relation result = sorted(op, rows.offset + unsignedAt(op, "limit"));
    if (rows.offset != 0) result.node = makeNode(rows, std::move(result.node));
    return result;
  }

  Relation limit(const Json& op) {
    allowOnly(op, "LIMIT", kOperatorKeys, {"limit_val", "offset_val"});
    const Limit rows{translateBound(member(op, "offset_val")).value_or(0),
                     translateBound(member(op, "limit_val"))};
    Relation input = child(op, 0);
    if (rows.count && streamsFromRecursion(plan_, *input.node))
      unsupported("a LIMIT that may end a recursive CTE");
    return {makeNode(rows, std::move(input.node)), input.columns};
  }

  void countJoin() {
    if (++joins_ > kMaxJoins) unsupported(concat("more than ", kMaxJoins, " joins in one query"));
  }

  Relation crossProduct(const Json& op) {
    allowOnly(op, "a cross product", kOperatorKeys);
    countJoin();
    Relation left = child(op, 0);
    Relation right = child(op, 1);
    left.columns.insert(left.columns.end(), right.columns.begin(), right.columns.end());
    return {makeNode(Join{}, std::move(left.node), std::move(right.node)), left.columns};
  }

  Relation plainJoin(const Json& op) {
    countJoin();
    Relation left = child(op, 0);
    return translateJoin(op, std::move(left), child(op, 1), plan_);
  }

  Relation asofJoin(const Json& op) {
    countJoin();
    Relation left = child(op, 0);
    return translateAsofJoin(op, std::move(left), child(op, 1), plan_);
  }

  Relation delimiterJoin(const Json& op) {
    if (surveys_) return plainJoin(op);
    if (flagAt(op, "delim_flipped")) unsupported("a correlated subquery in this place");
    if (textAt(op, "join_type") == "INNER" && findMember(op, "conditions") != nullptr &&
        onlyExpandsDelimiter(listAt(op, "children").at(1))) {
      return lateralUnnest(op);
    }
    countJoin();
    const SharedRows left = shareRows(plan_, child(op, 0));
    delimiters_.push_back({left, &listAt(op, "duplicate_eliminated_columns")});
    Relation right = child(op, 1);
    delimiters_.pop_back();
    return translateJoin(op, readRows(plan_, left), std::move(right), plan_);
  }

  /// The right side works on the rows of the left themselves, and so there is nothing to join.
  Relation lateralUnnest(const Json& op) {
    Relation left = child(op, 0);
    Columns columns = left.columns;
    left.columns.clear();
    for (const Json& key : listAt(op, "duplicate_eliminated_columns")) {
      const ExprPtr value = translateExpr(key, plan_, columns);
      if (!value->isColumn()) unsupported("a lateral join on computed values");
      left.columns.push_back(value->column);
    }
    delimiters_.push_back({.itself = std::move(left)});
    Relation right = child(op, 1);
    delimiters_.pop_back();
    std::vector<ExprPtr> conditions;
    for (const Json& each : listAt(op, "conditions")) {
      const ExprPtr test = translateComparison(
          textAt(each, "comparison"), translateExpr(member(each, "left"), plan_, columns),
          translateExpr(member(each, "right"), plan_, right.columns));
      if (!test->isCall("not_distinct") || !sameExpr(*test->args[0], *test->args[1]))
        conditions.push_back(test);
    }
    columns = selectColumns(columns, listAt(op, "left_projection_map"));
    std::ranges::copy(selectColumns(right.columns, listAt(op, "right_projection_map")),
                      std::back_inserter(columns));
    return {filtered(std::move(right.node), conditions), columns};
  }

  Relation delimiterScan(const Json& op) {
    allowOnly(op, "a delimiter scan", kOperatorKeys, {"table_index", "chunk_types"});
    if (!delimiters_.empty() && delimiters_.back().itself)
      return std::move(delimiters_.back().itself.value());
    if (delimiters_.empty() || delimiters_.back().keys->empty() ||
        delimiters_.back().keys->size() != listAt(op, "chunk_types").size()) {
      unsupported("a correlated subquery in this place");
    }
    Relation input = readRows(plan_, delimiters_.back().rows);
    Aggregate node;
    Columns columns;
    for (const Json& json : *delimiters_.back().keys) {
      const ExprPtr value = translateExpr(json, plan_, input.columns);
      columns.push_back(columnFor(plan_, json, *value));
      node.keys.push_back({columns.back(), value});
    }
    return {makeNode(std::move(node), std::move(input.node)), columns};
  }

  Relation cte(const Json& op) {
    allowOnly(op, "a CTE", kOperatorKeys,
              {"table_index", "column_count", "ctename", "materialize"});
    ctes_.insert_or_assign(unsignedAt(op, "table_index"), shareRows(plan_, child(op, 0)));
    return child(op, 1);
  }

  Relation cteScan(const Json& op) {
    allowOnly(op, "a CTE", kOperatorKeys,
              {"table_index", "cte_index", "chunk_types", "bound_columns", "is_recurring"});
    const auto found = ctes_.find(unsignedAt(op, "cte_index"));
    if (flagAt(op, "is_recurring")) unsupported("USING KEY");
    if (found == ctes_.end()) {
      const Columns columns = columnsOfTypes(listAt(op, "chunk_types"));
      return {makeNode(WorkingRows{unsignedAt(op, "cte_index"), columns}), columns};
    }
    if (found->second.columns.size() != listAt(op, "chunk_types").size()) {
      unsupported("a CTE that is read with other columns than it has");
    }
    return readRows(plan_, found->second);
  }

  Relation recursion(const Json& op) {
    Relation start = child(op, 0);
    return translateRecursion(op, std::move(start), child(op, 1), plan_);
  }

  Relation setOperation(const Json& op) {
    if (textAt(op, "type") != "LOGICAL_UNION") countJoin();
    std::vector<Relation> inputs;
    for (size_t i = 0; i < std::max<size_t>(listAt(op, "children").size(), 1); ++i) {
      inputs.push_back(child(op, i));
    }
    return translateSetOperation(op, std::move(inputs), plan_);
  }

  TranslatedPlan target_;
  Plan& plan_ = target_.plan;
  std::vector<Delimiter> delimiters_;    ///< Of the joins whose right side is being translated.
  std::map<uint64_t, SharedRows> ctes_;  ///< By DuckDB's table index.
  size_t depth_ = 0;
  size_t joins_ = 0;
  bool surveys_ = false;
};

}  // namespace

TranslatedPlan translatePlan(std::string_view json) {
  const Json document = parseJson(json);
  if (flagAt(document, "error")) {
    throw UnsupportedError(
        concat("DuckDB cannot hand over this plan: ", textAt(document, "error_message")));
  }
  const JsonArray& plans = listAt(document, "plans");
  if (plans.size() != 1) unsupported("a query that takes several statements");
  try {
    return PlanTranslator().run(plans[0]);
  } catch (const UnsupportedError& first) {
    Causes causes;
    causes.add(first);
    causes.attempt([&] { PlanTranslator::survey(plans[0], causes); });
    throw causes.error();
  }
}

void addLackingColumns(const Plan& plan, Causes& causes) {
  forEachNode(plan, [&](const Node& node) {
    const auto* scan = node.as<Scan>();
    if (scan == nullptr) return;
    for (const Scan::Binding& binding : scan->columns) {
      const Field& column = plan.columns[binding.column];
      if (column.type.id() == TypeId::Other)
        causes.add(notSupported("the column ", column.name, " of type ", column.type.name()));
    }
  });
}

}  // namespace kiln

// NOLINTEND(misc-no-recursion)
