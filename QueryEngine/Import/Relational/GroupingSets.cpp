// Grouping sets become a union of ordinary groupings over shared rows.

#include <algorithm>

#include "QueryEngine/Import/Relational/Relation.h"
#include "QueryEngine/Optimizer/Partial.h"
#include "QueryEngine/Split/Copy.h"
#include "Shared/Limits.h"
#include "Shared/Unsupported.h"

namespace kiln {
namespace {

/// Puts the node among the shared ones, and a scan of it in its place. That defines the node's own
/// columns, so what reads it may only be copied.
void share(Plan& plan, NodePtr& node) {
  SharedScan scan{.index = plan.shared.size()};
  for (const ColumnId column : availableColumns(*node)) scan.columns.push_back({column, column});
  plan.shared.push_back(std::exchange(node, makeNode(std::move(scan))));
}

NodePtr& lowestOf(NodePtr& tree) {
  NodePtr* lowest = &tree;
  while (!(*lowest)->inputs[0]->as<SharedScan>()) lowest = &(*lowest)->inputs.front();
  return *lowest;
}

bool isWithin(const GroupingSet& part, const GroupingSet& set) {
  return std::ranges::includes(set, part);
}

class SetGrouper {
 public:
  /// `whole` groups by all the keys.
  SetGrouper(Plan& plan, Relation whole, const std::vector<GroupingSet>& sets) : plan_(plan) {
    GroupingSet all;
    while (all.size() < whole.node->as<Aggregate>()->keys.size()) all.insert(all.size());
    drawRandomBits(*whole.node, plan);
    const bool mergesExactly = isRepeatable(*whole.node);
    // Where the finest groups are needed anyway, every set merges those instead of the input.
    NodePtr* source = nullptr;
    if (sets.size() > 1 && std::ranges::count(sets, all) != 0)
      source = splitAggregate(plan, whole.node);
    share(plan, source != nullptr ? *source : whole.node->inputs.front());
    sources_.push_back({all, std::move(whole)});
    if (mergesExactly) addCoarserSources(sets);
  }

  /// The rows of one set: the keys, the aggregates, and its labels.
  Relation rowsOf(const GroupingSet& set, const std::vector<ExprPtr>& labels) {
    Relation result = groupedBy(set);
    Compute bits;
    for (const ExprPtr& label : labels) {
      result.columns.push_back(plan_.addColumn("grouping", label->type));
      bits.definitions.push_back({result.columns.back(), label});
    }
    result.node = makeNode(std::move(bits), std::move(result.node));
    return result;
  }

 private:
  /// A grouping of shared rows.
  struct Source {
    GroupingSet keys;
    Relation grouping;
  };

  /// Shares the groups of each set from which several others can merge theirs.
  void addCoarserSources(std::vector<GroupingSet> sets) {
    constexpr ptrdiff_t kLeastReaders = 5;  // To repay two more pipelines.
    std::ranges::stable_sort(sets, std::greater(), &GroupingSet::size);
    for (const GroupingSet& set : sets) {
      const auto reads = [&](const GroupingSet& other) { return isWithin(other, set); };
      if (sourceOf(set).keys == set || set.empty() ||
          std::ranges::count_if(sets, reads) < kLeastReaders)
        continue;
      Relation grouping = groupedBy(set);
      share(plan_, *splitAggregate(plan_, lowestOf(grouping.node)));
      sources_.push_back({set, std::move(grouping)});
    }
  }

  /// The coarsest that has these keys.
  const Source& sourceOf(const GroupingSet& set) const {
    return *std::find_if(sources_.rbegin(), sources_.rend(),
                         [&](const Source& source) { return isWithin(set, source.keys); });
  }

  /// With NULLs for the other keys.
  Relation groupedBy(const GroupingSet& set) const {
    const Source& source = sourceOf(set);
    RenamedCopy copy(plan_, *source.grouping.node);
    NodePtr& lowest = lowestOf(copy.node);
    std::vector<Aggregate::Key>& keys = lowest->as<Aggregate>()->keys;
    Compute nulls;
    auto key = keys.begin();
    for (const size_t position : source.keys) {
      if (set.contains(position)) {
        ++key;
      } else {
        nulls.definitions.push_back({key->column, literal({}, key->value->type)});
        key = keys.erase(key);
      }
    }
    lowest = makeNode(std::move(nulls), std::move(lowest));

    Relation result{std::move(copy.node)};
    for (const ColumnId column : source.grouping.columns)
      result.columns.push_back(copy.columns.at(column)->column);
    return result;
  }

  Plan& plan_;
  std::vector<Source> sources_;  ///< From fine to coarse.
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
