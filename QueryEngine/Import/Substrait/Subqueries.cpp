// A subquery becomes a join. One that reads fields of the outer row is worked out once, for all the
// different values of those fields (its domain), and its rows carry these values up to the join.
// That is the shape in which DuckDB hands over a subquery, and which Optimizer/Delimiters.cpp
// simplifies.

#include <algorithm>

#include "QueryEngine/Import/Substrait/Translator.h"
#include "QueryEngine/Optimizer/ColumnSet.h"
#include "QueryEngine/Split/Copy.h"

namespace kiln::substrait {
namespace {

/// The relation of a `scalar`, `in_predicate`, `set_predicate` or `set_comparison`.
const Message& queryOf(const Message& subquery) {
  const auto found = std::ranges::find(subquery.fields, "Rel",
                                       [](const Message& each) { return each.field->type->name; });
  if (found == subquery.fields.end()) malformed("a subquery lacks its relation");
  return *found;
}

/// @param depth  The subqueries that have been entered.
void findOuterFields(const Message& message, int64_t depth, std::set<Domain::Field>& found) {
  if (const int64_t steps = message["outer_reference"]["steps_out"].integer; steps > depth) {
    found.insert({steps - depth, message["direct_reference"]["struct_field"]["field"].integer});
  }
  if (message.name() != "subquery") {
    for (const Message& each : message.fields) findOuterFields(each, depth, found);
    return;
  }
  const Message* query = &queryOf(message.choice());
  for (const Message& each : message.choice().fields)
    findOuterFields(each, depth + (&each == query ? 1 : 0), found);
}

Rows& inputWithAll(const Scope& scope, const Exprs& values) {
  for (Rows* input : scope.inputs) {
    const optimizer::ColumnSet columns = optimizer::columnsOf(*input->node);
    if (std::ranges::all_of(values, [&](const ExprPtr& value) { return columns.covers(*value); }))
      return *input;
  }
  refuse(
      "subqueries over both sides of a join or over a window function, or where there are no rows");
}

/// Moves the work of `rows` to a shared node. They keep their columns, which are in use.
SharedRows shareInPlace(Rows& rows, const Exprs& wanted, Plan& plan) {
  RenamedCopy copy(plan, *rows.node);
  SharedScan scan{.index = plan.shared.size()};
  for (const ColumnId column : availableColumns(*rows.node))
    scan.columns.push_back({copy.columns.at(column)->column, column});
  rows.node = makeNode(std::move(scan));
  Columns sources;
  for (const ExprPtr& value : wanted) sources.push_back(copy.translate(value)->column);
  return shareRows(plan, {std::move(copy.node), sources});
}

/// The comparison of ANY, or that which shows an ALL to be false.
std::string comparisonOf(const Message& subquery) {
  static const std::map<std::string_view, std::pair<const char*, const char*>> kComparisons{
      {"EQ", {"=", "<>"}}, {"NE", {"<>", "="}}, {"LT", {"<", ">="}},
      {"GT", {">", "<="}}, {"LE", {"<=", ">"}}, {"GE", {">=", "<"}}};
  if (subquery.name() == "in_predicate") return "=";
  const std::string& reduction = subquery["reduction_op"].text;
  const auto found = kComparisons.find(subquery["comparison_op"].text);
  if (found == kComparisons.end() || reduction.empty()) malformed("a set comparison lacks an op");
  return reduction == "ANY" ? found->second.first : found->second.second;
}

}  // namespace

Rows Translator::domainRows() {
  Relation all = readRows(plan_, domain_->rows);
  Relation different = deduplicate(std::move(all), plan_);
  return {{std::move(different.node)}, different.columns};
}

void Translator::correlate(Rows& rows) {
  if (!rows.outer.empty()) return;
  Rows domain = domainRows();
  rows.node = makeNode(Join{}, std::move(rows.node), std::move(domain.node));
  rows.outer = domain.outer;
  rows.lostOrder = true;
}

void Translator::addOuterKeys(Join& join, const Columns& probe, const Columns& build) const {
  for (size_t i = 0; i < probe.size(); ++i)
    join.keys.push_back({plan_.ref(probe[i]), plan_.ref(build[i]), true});
}

ExprPtr Translator::outerField(Domain::Field field, Scope& scope) {
  if (domain_ == nullptr || std::ranges::count(domain_->fields, field) == 0) {
    malformed("an outer reference leads out of its subqueries");
  }
  Rows& rows = inputWithAll(scope, {});
  correlate(rows);
  return plan_.ref(rows.outer[std::ranges::find(domain_->fields, field) - domain_->fields.begin()]);
}

ExprPtr Translator::subquery(const Message& kind, Scope& scope) {
  const Message& query = kind.choice();
  const bool isScalar = query.name() == "scalar";
  if (!lambdas_.empty()) refuse("subqueries in a lambda");
  if (query.name() == "set_predicate" && query["predicate_op"].text != "EXISTS")
    refuse("set predicate ", query["predicate_op"].text);
  const Exprs needles = expressions(query.all(query["left"] ? "left" : "needles"), scope);

  std::set<Domain::Field> fields;
  findOuterFields(queryOf(query), 0, fields);
  Domain domain{{fields.begin(), fields.end()}};
  Exprs used;
  for (const auto& [steps, position] : fields) {
    used.push_back(steps > 1 ? outerField({steps - 1, position}, scope)
                             : plan_.ref(scope.columns[Message{.integer = position}.position(
                                   scope.columns.size(), "outer fields")]));
  }
  const Exprs keys = used;
  used.insert(used.end(), needles.begin(), needles.end());
  Rows& host = inputWithAll(scope, used);
  if (!keys.empty()) domain.rows = shareInPlace(host, keys, plan_);

  const Domain* around = std::exchange(domain_, &domain);
  Rows inner = relation(queryOf(query));
  domain_ = around;

  Join join{.kind = isScalar ? JoinKind::Single : JoinKind::Mark};
  for (size_t i = 0; i < inner.outer.size(); ++i)
    join.keys.push_back({keys[i], plan_.ref(inner.outer[i]), true});
  if (query.name() != "set_predicate") {
    const size_t width = isScalar ? 1 : needles.size();
    if (inner.columns.size() != width)
      malformed("a subquery has ", inner.columns.size(), " fields in place of ", width);
    Exprs tests;
    for (const ExprPtr& needle : needles)
      tests.push_back(op(comparisonOf(query), {needle, plan_.ref(inner.columns[tests.size()])}));
    if (!isScalar) join.markCondition = junction("and", tests);
  }
  if (!isScalar) join.mark = plan_.addColumn("mark", TypeId::Boolean);
  const ExprPtr result = plan_.ref(isScalar ? inner.columns[0] : join.mark);
  host.node = makeNode(std::move(join), std::move(host.node), std::move(inner.node));
  host.lostOrder = true;
  return query["reduction_op"].text == "ALL" ? op("not", {result}) : result;
}

}  // namespace kiln::substrait
