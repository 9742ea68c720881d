#include "QueryEngine/Execution/Parts/Division.h"

#include <algorithm>

namespace kiln {
namespace {

constexpr uint64_t kPartitions = 1024;

using KeyLists = std::vector<std::vector<ExprPtr>>;

ExprPtr test(std::string function, std::vector<ExprPtr> args) {
  return call(std::move(function), TypeId::Boolean, std::move(args));
}

ExprPtr int32(uint64_t value) { return literal(Int128{value}, TypeId::Int32); }

/// Whether the keys belong to one of the partitions [begin, end). They are hashed just once.
ExprPtr inPartitions(std::vector<ExprPtr> keys, int seed, uint64_t begin, uint64_t end) {
  keys.insert(keys.begin(), {int32(kPartitions), int32(seed)});
  const ExprPtr partition = call("partition_of", TypeId::Int32, std::move(keys));
  const ExprPtr shifted = call("+", TypeId::Int32, {partition, int32(kPartitions - begin)});
  return test("<", {call("%", TypeId::Int32, {shifted, int32(kPartitions)}), int32(end - begin)});
}

double shareOf(uint64_t begin, uint64_t end) {
  return static_cast<double>(end - begin) / kPartitions;
}

/// @param keys  For each input.
Division byHash(const PlanPlace& place, KeyLists keys, int seed) {
  const auto restrict = [keys = std::move(keys), seed](QueryInput&, Node& node, uint64_t begin,
                                                       uint64_t end) {
    for (size_t i = 0; i < keys.size(); ++i) {
      keepOnly(node.inputs[i], inPartitions(keys[i], seed, begin, end), shareOf(begin, end));
    }
  };
  return {"hash partitions", place, kPartitions, restrict};
}

KeyLists sidesOf(const std::vector<Join::Key>& keys) {
  KeyLists sides(2);
  for (const Join::Key& key : keys) {
    sides[0].push_back(key.probe);
    sides[1].push_back(key.build);
  }
  return sides;
}

KeyLists keysOf(const Node& node) {
  if (const auto* join = node.as<Join>()) return sidesOf(join->keys);
  if (const auto* join = node.as<AsofJoin>()) return sidesOf(join->keys);
  if (const auto* window = node.as<Window>()) return {window->partition};
  KeyLists lists(1);
  if (const auto* aggregate = node.as<Aggregate>()) {
    const bool allDependent = std::ranges::all_of(aggregate->keys, &Aggregate::Key::dependent);
    for (const Aggregate::Key& key : aggregate->keys) {
      if (allDependent || !key.dependent) lists[0].push_back(key.value);
    }
  }
  return lists;
}

/// Whether users expect the join to keep the order of a Sort below it, as partitions would not.
bool keepsSortedOrder(const Node& node) {
  if (node.as<Sort>() != nullptr) return true;
  if (node.inputs.empty() || node.as<Aggregate>() != nullptr) return false;
  using enum JoinKind;
  const auto* join = node.as<Join>();
  const bool oneForOne = join == nullptr || join->kind == Single || join->kind == Mark ||
                         join->kind == Semi || join->kind == Anti;
  return oneForOne && keepsSortedOrder(*node.inputs[0]);
}

bool usesOnly(const Expr& expr, const Node& node) {
  bool only = true;
  forEachColumn(expr, [&](ColumnId id) { only &= std::ranges::binary_search(node.output, id); });
  return only;
}

/// `x IN (subquery)`: every partition must see the subquery's NULLs, and a NULL `x` only needs to
/// know whether there is any row.
std::optional<Division> divideMembership(const Node& node, const PlanPlace& place, int seed) {
  const Join& join = *node.as<Join>();
  if (!join.markCondition || !join.markCondition->isCall("=") || !join.conditions.empty())
    return {};
  ExprPtr probe = join.markCondition->args[0];
  ExprPtr build = join.markCondition->args[1];
  if (!usesOnly(*probe, *node.inputs[0])) std::swap(probe, build);
  if (!usesOnly(*probe, *node.inputs[0]) || !usesOnly(*build, *node.inputs[1])) return {};

  Division division{"hash partitions", place, kPartitions};
  division.restrict = [=](QueryInput&, Node& copy, uint64_t begin, uint64_t end) {
    const auto inRange = [&](const ExprPtr& key) { return inPartitions({key}, seed, begin, end); };
    keepOnly(copy.inputs[0], test("and", {test("not", {test("is_null", {probe})}), inRange(probe)}),
             shareOf(begin, end));
    keepOnly(copy.inputs[1], test("or", {test("is_null", {build}), inRange(build)}),
             shareOf(begin, end));
  };
  division.restrictToRest = [=](Node& copy) {
    keepOnly(copy.inputs[0], test("is_null", {probe}), shareOf(0, 1));
    copy.inputs[1] = makeNode(Limit{.count = 1}, std::move(copy.inputs[1]));
  };
  return division;
}

void sliceScan(QueryInput& query, Scan& scan, uint64_t begin, uint64_t end) {
  const Table& table = *query.tables[scan.table];
  std::vector<ColumnPtr> columns(table.schema().size());
  for (const Scan::Binding& binding : scan.columns) {
    columns[binding.field] = table.column(binding.field);
  }
  scan.table = query.tables.size();
  query.tables.push_back(
      Table(table.name(), table.schema(), table.rows(), std::move(columns)).slice(begin, end));
}

void sliceUnion(const Plan& plan, Node& node, uint64_t begin, uint64_t end) {
  const auto keepRange = [&](auto& items) {
    items.erase(items.begin() + static_cast<ptrdiff_t>(end), items.end());
    items.erase(items.begin(), items.begin() + static_cast<ptrdiff_t>(begin));
  };
  UnionAll& all = *node.as<UnionAll>();
  keepRange(all.sources);
  keepRange(node.inputs);
  if (node.inputs.size() > 1) return;
  Compute renames;
  for (size_t i = 0; i < all.columns.size(); ++i) {
    renames.definitions.push_back({all.columns[i], plan.ref(all.sources[0][i])});
  }
  node.op = std::move(renames);
}

}  // namespace

std::optional<Division> divideByRows(const QueryInput& query, const PlanPlace& place) {
  const Node& node = *place.in(query.plan);
  Division division{"ranges of rows", place};
  if (const auto* scan = node.as<Scan>()) division.size = query.tables[scan->table]->rows();
  if (const auto* series = node.as<Series>()) division.size = series->count;
  if (node.as<UnionAll>() != nullptr) {
    division.size = node.inputs.size();
  } else if (division.size < 2) {
    return std::nullopt;
  }
  division.restrict = [](QueryInput& copy, Node& whole, uint64_t begin, uint64_t end) {
    if (auto* scan = whole.as<Scan>()) {
      sliceScan(copy, *scan, begin, end);
    } else if (auto* series = whole.as<Series>()) {
      series->start = static_cast<int64_t>(series->start + Int128{series->step} * begin);
      series->count = end - begin;
    } else {
      sliceUnion(copy.plan, whole, begin, end);
    }
  };
  return division;
}

std::optional<Division> divideByKeys(const Plan& plan, const PlanPlace& place, int seed) {
  const Node& node = *place.in(plan);
  const bool isJoin = node.as<Join>() != nullptr;
  if (isJoin && keepsSortedOrder(node)) return std::nullopt;
  KeyLists keys = keysOf(node);
  if (!keys[0].empty()) return byHash(place, std::move(keys), seed);
  return isJoin ? divideMembership(node, place, seed) : std::nullopt;
}

Division divideByValue(const PlanPlace& place, const ExprPtr& value, int seed) {
  return byHash(place, {{value}}, seed);
}

void keepOnly(NodePtr& node, ExprPtr condition, double share) {
  const double rows = node->estimatedRows;
  if (node->as<Filter>() == nullptr) node = makeNode(Filter{}, std::move(node));
  node->as<Filter>()->conditions.push_back(std::move(condition));
  node->estimatedRows = rows * share;
}

}  // namespace kiln
