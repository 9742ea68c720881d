#include "QueryEngine/Import/JoinOn.h"
#include "QueryEngine/Import/Substrait/Translator.h"

namespace kiln::substrait {

Rows Translator::join(const Message& rel) {
  using enum JoinKind;
  static const std::map<std::string_view, JoinKind> kKinds{
      {"INNER", Inner}, {"OUTER", Full},     {"", Left},     {"_SEMI", Semi},
      {"_ANTI", Anti},  {"_SINGLE", Single}, {"_MARK", Mark}};
  std::string_view type = rel.name() == "cross" ? "INNER" : std::string_view(rel["type"].text);
  if (type.empty()) malformed("a join lacks its type");
  const bool isMirrored = type.starts_with("RIGHT");
  if (isMirrored || type.starts_with("LEFT")) type.remove_prefix(isMirrored ? 5 : 4);
  const JoinKind kind = kKinds.at(type);

  Rows left = relation(rel.require("left"));
  Rows right = relation(rel.require("right"));
  Rows& probe = isMirrored ? right : left;
  Rows& build = isMirrored ? left : right;
  Scope both{concatenated(left.columns, right.columns), {&probe, &build}};
  const ExprPtr test = joinCondition(rel, both);

  Join join{.kind = kind};
  if (kind == Mark && !declarations_.isDataFusion()) {
    join.markCondition = test;
  } else if (test) {
    join = joinOn(kind, test, *probe.node, *build.node);
  }
  Columns columns = kind == Semi || kind == Anti || kind == Mark ? probe.columns : both.columns;
  if (kind == Mark) columns.push_back(join.mark = plan_.addColumn("mark", TypeId::Boolean));
  Rows rows = joined(std::move(join), std::move(probe), std::move(build));
  rows.columns = std::move(columns);
  keepWhere(rows, rel["post_join_filter"]);
  return rows;
}

/// Null if every pair matches.
ExprPtr Translator::joinCondition(const Message& rel, Scope& both) {
  Exprs parts;
  const bool isMirrored = rel["type"].text.starts_with("RIGHT");
  Scope left = scopeOf(*both.inputs[isMirrored ? 1 : 0]);
  Scope right = scopeOf(*both.inputs[isMirrored ? 0 : 1]);
  for (const Message& key : rel.all("keys")) {
    const std::string& comparison = key["comparison"]["simple"].text;
    const Exprs sides{selection(key.require("left"), left), selection(key.require("right"), right)};
    if (comparison == "MIGHT_EQUAL") {
      parts.push_back(
          op("or", {op("=", sides), op("is_null", {sides[0]}), op("is_null", {sides[1]})}));
    } else {
      if (comparison.empty()) refuse("join keys without a simple comparison");
      parts.push_back(op(comparison == "EQ" ? "=" : "not_distinct", sides));
    }
  }
  for (const char* name : {"expression", "residual_expression"}) {
    if (!rel[name]) continue;
    const ExprPtr test = condition(rel[name], both);
    if (test->value != Scalar(Int128{1})) parts.push_back(test);
  }
  return parts.empty() ? nullptr : junction("and", parts);
}

/// Leaves the columns to the caller.
Rows Translator::joined(Join join, Rows probe, Rows build) {
  const bool isFull = join.kind == JoinKind::Full;
  if (!build.outer.empty() && join.kind != JoinKind::Inner) correlate(probe);
  if (!probe.outer.empty() && isFull) correlate(build);
  if (!probe.outer.empty() && !build.outer.empty()) addOuterKeys(join, probe.outer, build.outer);
  Rows rows{{makeNode(std::move(join), std::move(probe.node), std::move(build.node))},
            probe.outer.empty() ? build.outer : probe.outer};
  for (size_t i = 0; isFull && i < rows.outer.size(); ++i) {
    rows.outer[i] =
        columnWith(rows, op("coalesce", refsTo({probe.outer[i], build.outer[i]}, plan_)));
  }
  return rows;
}

}  // namespace kiln::substrait
