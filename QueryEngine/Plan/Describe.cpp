#include <array>
#include <unordered_map>
#include <utility>

#include "QueryEngine/Plan/Functions.h"
#include "QueryEngine/Plan/Plan.h"
#include "Shared/Text.h"

namespace kiln {
namespace {

class Describer {
 public:
  Describer(const Plan& plan, const std::vector<std::string>& tableNames)
      : plan_(plan), tableNames_(tableNames) {
    const auto countNames = [&](const Node& node) {
      forEachDefinition(node, [&](ColumnId column) { ++uses_[plan.columns.at(column).name]; });
    };
    for (const NodePtr& shared : plan.shared) forEachNode(std::as_const(*shared), countNames);
    if (plan.root) forEachNode(std::as_const(*plan.root), countNames);
  }

  std::string line(const Node& node) const {
    return std::visit([&](const auto& op) { return text(op); }, node.op);
  }

  void appendTree(const Node& node, size_t depth, std::string& out) const {
    out.append(2 * depth, ' ');
    out += line(node);
    if (node.estimatedRows > 0) out += concat("  ~", formatFixed(node.estimatedRows, 0), " rows");
    out += '\n';
    for (const NodePtr& input : node.inputs) appendTree(*input, depth + 1, out);
  }

  /// The id is added only where the name alone would be ambiguous.
  std::string name(ColumnId column) const {
    const std::string& name = plan_.columns.at(column).name;
    const auto uses = uses_.find(name);
    const bool ambiguous = name.empty() || (uses != uses_.end() && uses->second > 1);
    return ambiguous ? concat(name, '#', column) : name;
  }

 private:
  template <typename Items>
  std::string list(const Items& items, std::string_view separator = ", ") const {
    return join(items, separator, [&](const auto& item) { return text(item); });
  }

  std::string text(ColumnId column) const { return name(column); }

  std::string text(const ExprPtr& expr) const {
    return toString(*expr, [&](ColumnId column) { return name(column); });
  }

  std::string conjunction(const std::vector<ExprPtr>& conditions) const {
    return join(conditions, " AND ", [&](const ExprPtr& condition) {
      const bool bracket = conditions.size() > 1 && condition->isCall("or");
      return bracket ? concat('(', text(condition), ')') : text(condition);
    });
  }

  std::string text(const KeyFilter& filter) const {
    return concat(name(filter.column), " in join ", filter.join, " (",
                  formatFixed(100 * filter.selectivity, 1), "%)");
  }

  template <typename AnyScan>
  std::string bindings(const AnyScan& scan) const {
    const auto column = [&](const auto& binding) { return name(binding.column); };
    return concat(" [", join(scan.columns, ", ", column), ']',
                  scan.keyFilters.empty() ? "" : " keeping ", list(scan.keyFilters));
  }

  std::string text(const Scan& scan) const {
    const bool named = scan.table < tableNames_.size();
    return concat("Scan ", named ? tableNames_[scan.table] : concat("table ", scan.table),
                  bindings(scan));
  }

  std::string text(const SharedScan& scan) const {
    return concat("SharedScan ", scan.index, bindings(scan));
  }

  std::string text(const Values& values) const {
    return concat("Values [", list(values.columns), "] of ", values.rows.size(),
                  values.rows.size() == 1 ? " row" : " rows");
  }

  std::string text(const Series& series) const {
    return concat("Series ", name(series.column), ": ", series.count, " from ", series.start,
                  " by ", series.step);
  }

  std::string text(const Filter& filter) const {
    return concat("Filter ", conjunction(filter.conditions));
  }

  std::string text(const Compute::Definition& definition) const {
    return concat(name(definition.column), " := ", text(definition.value));
  }

  std::string text(const Compute& compute) const {
    return concat("Compute ", list(compute.definitions));
  }

  std::string text(const Aggregate::Key& key) const {
    return concat(name(key.column), " := ", text(key.value), key.dependent ? " (dependent)" : "");
  }

  std::string text(const Aggregate::Function& function) const {
    return concat(name(function.column), " := ", function.name, '(',
                  function.distinct ? "DISTINCT " : "", list(function.args), ')',
                  function.filter ? concat(" FILTER (", text(function.filter), ')') : "");
  }

  std::string text(const Aggregate& aggregate) const {
    return concat("Aggregate", aggregate.functions.empty() ? "" : " ", list(aggregate.functions),
                  aggregate.keys.empty() ? "" : " by ", list(aggregate.keys));
  }

  std::string text(const Join::Key& key) const {
    return concat(text(key.probe), key.nullSafe ? " IS NOT DISTINCT FROM " : " = ",
                  text(key.build));
  }

  std::string text(const Join& join) const {
    std::string out = concat(toString(join.kind), " join");
    if (join.id != 0) out += concat(' ', join.id);
    if (!join.keys.empty()) out += concat(" on ", list(join.keys, " AND "));
    if (!join.conditions.empty()) out += concat(" where ", conjunction(join.conditions));
    if (join.kind == JoinKind::Mark) out += concat(" as ", name(join.mark));
    if (join.markCondition) out += concat(" := any(", text(join.markCondition), ')');
    if (join.uniqueBuild) out += " (unique build)";
    return out;
  }

  std::string text(const Sort::Key& key) const {
    return concat(text(key.value), key.descending ? " DESC" : "",
                  key.nullsFirst ? " NULLS FIRST" : "");
  }

  std::string text(const Sort& sort) const {
    return concat("Sort by ", list(sort.keys), sort.limit ? concat(" limit ", *sort.limit) : "");
  }

  static std::string text(const Limit& limit) {
    return concat("Limit ", limit.count ? std::to_string(*limit.count) : "all",
                  limit.offset != 0 ? concat(" offset ", limit.offset) : "");
  }

  std::string text(const UnionAll& all) const {
    return concat("UnionAll [", list(all.columns), ']');
  }

  std::string text(const Window::Bound& bound, std::string_view unbounded) const {
    using enum Window::Bound::Kind;
    if (bound.kind == Unbounded) return std::string(unbounded);
    if (bound.kind == Current) return bound.unit == Window::Unit::Rows ? "this row" : "its peers";
    if (bound.unit == Window::Unit::Range) return text(bound.value);
    return concat(text(bound.value), bound.unit == Window::Unit::Rows ? " rows" : " groups",
                  bound.kind == Preceding ? " before" : " after");
  }

  std::string text(const Window::Function& function) const {
    static constexpr std::array kExclusions{"", " without this row", " without its group",
                                            " without its ties"};
    std::string out = concat(text(function.call), function.ignoreNulls ? " IGNORE NULLS" : "");
    if (!function.isAggregate() && !hasFact(function.call, Fact::UsesFrame)) return out;
    return concat(out, " from ", text(function.frame.start, "the start"), " to ",
                  text(function.frame.end, "the end"),
                  kExclusions.at(static_cast<size_t>(function.frame.exclusion)));
  }

  std::string text(const Window& window) const {
    return concat("Window ", list(window.functions), window.partition.empty() ? "" : " within ",
                  list(window.partition), window.order.empty() ? "" : " by ", list(window.order));
  }

  std::string text(const AsofJoin& join) const {
    return concat(join.keepsUnmatched ? "Left" : "Inner", " ASOF join",
                  join.keys.empty() ? "" : " on ", list(join.keys, " AND "), " nearest ",
                  text(join.nearest));
  }

  std::string text(const Unnest& unnest) const { return concat("Unnest ", list(unnest.lists)); }

  std::string text(const Draw& draw) const { return concat("Draw [", list(draw.columns), ']'); }

  std::string text(const Recursion& recursion) const {
    return concat("Recursion ", recursion.id, " [", list(recursion.columns), ']');
  }

  std::string text(const WorkingRows& rows) const {
    return concat(rows.ofAllRounds ? "All" : "Latest", " rows of recursion ", rows.recursion, " [",
                  list(rows.columns), ']');
  }

  const Plan& plan_;
  const std::vector<std::string>& tableNames_;
  std::unordered_map<std::string_view, int> uses_;
};

}  // namespace

std::string describe(const Plan& plan, const Node& node,
                     const std::vector<std::string>& tableNames) {
  return Describer(plan, tableNames).line(node);
}

std::string describe(const Plan& plan, const std::vector<std::string>& tableNames) {
  const Describer describer(plan, tableNames);
  std::string out;
  for (size_t i = 0; i < plan.shared.size(); ++i) {
    out += concat("Shared ", i, '\n');
    describer.appendTree(*plan.shared[i], 1, out);
  }
  const auto output = [&](const Plan::Output& item) { return describer.name(item.column); };
  out += concat("Output [", join(plan.outputs, ", ", output), "]\n");
  describer.appendTree(*plan.root, 1, out);
  return out;
}

}  // namespace kiln
