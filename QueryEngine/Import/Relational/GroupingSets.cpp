// Grouping sets become a union of ordinary groupings over shared rows.

#include <algorithm>

#include "QueryEngine/Import/Relational/Relation.h"
#include "QueryEngine/Optimizer/Partial.h"
#include "QueryEngine/Split/Copy.h"
#include "Shared/Limits.h"
#include "Shared/Unsupported.h"

namespace kiln {
namespace {

class SetGrouper {
 public:
  /// `whole` groups by all the keys.
  SetGrouper(Plan& plan, Relation whole, const std::vector<GroupingSet>& sets)
      : plan_(plan), whole_(std::move(whole)), keys_(whole_.node->as<Aggregate>()->keys.size()) {
    drawRandomBits(*whole_.node, plan);
    // Where the finest groups are needed anyway, every set merges those instead of the input.
    const auto sizeOf = [](const GroupingSet& set) { return set.size(); };
    NodePtr* source = nullptr;
    if (sets.size() > 1 && std::ranges::count(sets, keys_, sizeOf) != 0) {
      source = splitAggregate(plan, whole_.node);
    }
    if (source == nullptr) source = &whole_.node->inputs.front();
    // `whole_` is only ever copied, so its scan may define the shared node's own columns.
    SharedScan scan{.index = plan.shared.size()};
    for (const ColumnId column : availableColumns(**source))
      scan.columns.push_back({column, column});
    plan.shared.push_back(std::exchange(*source, makeNode(std::move(scan))));
  }

  /// The rows of one set: the keys, the aggregates, and its labels.
  Relation rowsOf(const GroupingSet& set, const std::vector<ExprPtr>& labels) {
    RenamedCopy copy(plan_, *whole_.node);
    NodePtr* lowest = &copy.node;
    while (!(*lowest)->inputs[0]->as<SharedScan>()) lowest = &(*lowest)->inputs.front();
    *lowest = keepKeys(std::move(*lowest), set);

    Relation result{std::move(copy.node)};
    for (const ColumnId column : whole_.columns)
      result.columns.push_back(copy.columns.at(column)->column);
    Compute bits;
    for (const ExprPtr& label : labels) {
      result.columns.push_back(plan_.addColumn("grouping", label->type));
      bits.definitions.push_back({result.columns.back(), label});
    }
    result.node = makeNode(std::move(bits), std::move(result.node));
    return result;
  }

 private:
  /// Turns the other keys into NULLs.
  NodePtr keepKeys(NodePtr grouping, const GroupingSet& set) const {
    std::vector<Aggregate::Key>& keys = grouping->as<Aggregate>()->keys;
    Compute nulls;
    for (size_t i = keys_; i-- > 0;) {
      if (set.contains(i)) continue;
      nulls.definitions.push_back({keys[i].column, literal({}, keys[i].value->type)});
      keys.erase(keys.begin() + static_cast<ptrdiff_t>(i));
    }
    return makeNode(std::move(nulls), std::move(grouping));
  }

  Plan& plan_;
  Relation whole_;
  size_t keys_;
};

}  // namespace

ExprPtr groupingBits(const std::vector<size_t>& keys, const GroupingSet& set) {
  Int128 bits = 0;
  for (const size_t key : keys) bits = bits * 2 + (set.contains(key) ? 0 : 1);
  return literal(bits, TypeId::Int64);
}

NodePtr groupBySets(NodePtr whole, const std::vector<GroupingSet>& sets, const Columns& labels,
                    FunctionRef<std::vector<ExprPtr>(size_t)> labelsOf, Plan& plan) {
  if (sets.size() > kMaxGroupingSets)
    throw notSupported("more than ", kMaxGroupingSets, " grouping sets");
  Columns columns;
  forEachDefinition(std::as_const(*whole), [&](ColumnId column) { columns.push_back(column); });
  SetGrouper grouping(plan, {std::move(whole), columns}, sets);
  std::vector<Relation> parts;
  for (const GroupingSet& set : sets) parts.push_back(grouping.rowsOf(set, labelsOf(parts.size())));
  // The parts are copies, so nothing else defines these columns.
  NodePtr all = unionOf(std::move(parts), plan).node;
  all->as<UnionAll>()->columns = concatenated(columns, labels);
  return all;
}

}  // namespace kiln
