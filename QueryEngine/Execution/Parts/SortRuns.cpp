#include "QueryEngine/Execution/Parts/SortRuns.h"

#include <algorithm>
#include <random>

#include "QueryEngine/Plan/Functions.h"

namespace kiln {
namespace {

constexpr uint64_t kFewestSamples = 256;
constexpr uint64_t kMostSamples = 16384;
constexpr uint64_t kSamplesPerRun = 16;

/// Where one run ends and the next begins.
struct RunBoundary {
  std::vector<Scalar> key;
  bool afterKey = false;  ///< Rows with that very key come before it. They are all of their run.
};

ExprPtr logical(std::string function, std::vector<ExprPtr> args) {
  return call(std::move(function), TypeId::Boolean, std::move(args));
}

ExprPtr truth(bool value) { return literal(Int128{value ? 1 : 0}, TypeId::Boolean); }

/// Whether a row sorts before the boundary. Never NULL.
ExprPtr precedes(const std::vector<Sort::Key>& keys, const RunBoundary& boundary) {
  ExprPtr before = truth(boundary.afterKey);
  for (size_t i = keys.size(); i-- > 0;) {
    const Sort::Key& key = keys[i];
    const ExprPtr keyIsNull = logical("is_null", {key.value});
    if (isNull(boundary.key[i])) {
      before = logical("case", {keyIsNull, before, truth(!key.nullsFirst)});
      continue;
    }
    const ExprPtr bound = literal(boundary.key[i], key.value->type);
    before = logical("case", {keyIsNull, truth(key.nullsFirst), logical("=", {key.value, bound}),
                              before, logical(key.descending ? ">" : "<", {key.value, bound})});
  }
  return before;
}

/// A query for the distinct keys of some random rows, in order, each with its count.
QueryInput sampleQuery(const QueryInput& query, const Node& sort, uint64_t samples) {
  const Scan& scan = *sort.inputs[0]->as<Scan>();
  const Table& table = *query.tables[scan.table];
  std::mt19937_64 random(table.rows());
  std::vector<uint64_t> rows(samples);
  for (uint64_t& row : rows) row = random() % table.rows();
  std::ranges::sort(rows);

  QueryInput sample{.timeZone = query.timeZone};
  Plan& plan = sample.plan;
  std::vector<Field> fields;
  std::vector<ColumnPtr> columns;
  Scan source{.table = 0};
  Aggregate counts;
  Sort order;
  for (Sort::Key key : sort.as<Sort>()->keys) {
    const Type type = key.value->type;
    const ColumnPtr column = table.column(
        std::ranges::find(scan.columns, key.value->column, &Scan::Binding::column)->field);
    std::vector<Scalar> values;
    for (const uint64_t row : rows) values.push_back(column->at(row));
    source.columns.push_back({fields.size(), plan.addColumn("key", type)});
    fields.push_back({"key", type});
    columns.push_back(makeColumn(type, values));
    counts.keys.push_back({plan.addColumn("key", type), plan.ref(source.columns.back().column)});
    key.value = plan.ref(counts.keys.back().column);
    order.keys.push_back(key);
    plan.outputs.push_back({"key", counts.keys.back().column});
  }
  counts.functions.push_back({plan.addColumn("rows", TypeId::Int64), kCountRows});
  plan.outputs.push_back({"rows", counts.functions.back().column});
  plan.root = makeNode(std::move(order), makeNode(std::move(counts), makeNode(std::move(source))));
  forEachNode(*plan.root, [&](Node& node) { node.estimatedRows = static_cast<double>(samples); });
  sample.tables = {std::make_shared<Table>("a sample", fields, samples, std::move(columns))};
  return sample;
}

/// A key that is frequent gets a run of its own, which needs no sorting and so may be of any size.
std::vector<RunBoundary> boundariesOf(const Table& counted) {
  const size_t keys = counted.schema().size() - 1;
  std::vector<RunBoundary> boundaries;
  Int128 inRun = 0;
  for (uint64_t row = 0; row < counted.rows(); ++row) {
    const Int128 count = std::get<Int128>(counted.column(keys)->at(row));
    inRun += count;
    if (inRun < kSamplesPerRun) continue;
    std::vector<Scalar> key;
    for (size_t i = 0; i < keys; ++i) key.push_back(counted.column(i)->at(row));
    boundaries.push_back({key, false});
    if (count >= kSamplesPerRun) boundaries.push_back({key, true});
    inRun = count >= kSamplesPerRun ? 0 : count;
  }
  return boundaries;
}

}  // namespace

void computeSortKeys(Plan& plan, Node& sort) {
  Compute keys;
  for (Sort::Key& key : sort.as<Sort>()->keys) {
    if (key.value->isColumn()) continue;
    keys.definitions.push_back({plan.addColumn("key", key.value->type), key.value});
    key.value = plan.ref(keys.definitions.back().column);
  }
  if (keys.definitions.empty()) return;
  std::vector<ColumnId> output = sort.inputs[0]->output;
  for (const Compute::Definition& key : keys.definitions) output.push_back(key.column);
  const double rows = sort.inputs[0]->estimatedRows;
  sort.inputs[0] = makeNode(std::move(keys), std::move(sort.inputs[0]));
  sort.inputs[0]->output = std::move(output);
  sort.inputs[0]->estimatedRows = rows;
}

std::optional<Division> divideIntoRuns(const QueryInput& query, const PlanPlace& place,
                                       uint64_t memoryLimitBytes,
                                       FunctionRef<TablePtr(QueryInput)> collect) {
  const Node& sort = *place.in(query.plan);
  const uint64_t rows = query.tables[sort.inputs[0]->as<Scan>()->table]->rows();
  if (rows <= kFewestSamples) return std::nullopt;
  const uint64_t samples =
      std::clamp(std::min(rows / 8, memoryLimitBytes / 2048), kFewestSamples, kMostSamples);
  const std::vector<RunBoundary> boundaries =
      boundariesOf(*collect(sampleQuery(query, sort, samples)));

  const uint64_t runs = boundaries.size() + 1;
  const auto restrict = [boundaries, runs](QueryInput&, Node& node, uint64_t begin, uint64_t end) {
    const std::vector<Sort::Key>& keys = node.as<Sort>()->keys;
    const double share = static_cast<double>(end - begin) / static_cast<double>(runs);
    const ExprPtr started =
        begin == 0 ? truth(true) : logical("not", {precedes(keys, boundaries[begin - 1])});
    const ExprPtr unfinished = end == runs ? truth(true) : precedes(keys, boundaries[end - 1]);
    keepOnly(node.inputs[0], logical("and", {started, unfinished}), share);
    if (end - begin == 1 && end < runs && boundaries[begin].afterKey) node.op = Compute{};
  };
  return Division{"sorted runs", place, runs, restrict};
}

}  // namespace kiln
