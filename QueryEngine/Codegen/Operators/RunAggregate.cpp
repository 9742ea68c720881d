#include <algorithm>

#include "QueryEngine/Codegen/Operators/AggregateFunctions.h"
#include "QueryEngine/Codegen/Operators/Operators.h"
#include "QueryEngine/Plan/Functions.h"
#include "Shared/Forced.h"

// Grouping with no table. Where a table is sorted by the key, a group is a run of its rows: the
// worker that meets the first of them reads the rest, and goes on with the finished group.

namespace kiln {
namespace {

/// With longer runs, too few workers have one.
constexpr double kMaxAverageRun = 24;
/// Below this share of rows, a scan's tests drop the others faster than a loop over each run.
constexpr double kMinRowShare = 0.3;
constexpr int kRowsPerPoll = 256;

/// Whether no run is so long that its worker would keep all others waiting.
bool hasShortRuns(const Column& key) {
  const uint64_t rows = key.rows();
  if (static_cast<double>(rows) > kMaxAverageRun * key.statistics().distinct) return false;
  const uint64_t step = std::max<uint64_t>(512, rows >> 14);
  std::vector<uint64_t> sampled;
  for (uint64_t row = 0; row < rows; row += step) sampled.push_back(row);
  const std::vector<Scalar> values = key.valuesAt(sampled);
  return std::ranges::adjacent_find(values) == values.end();
}

/// Whether a function needs nothing but its accumulators, and so no other structure or pass.
bool foldsAlone(const Aggregate::Function& function) {
  return !function.distinct && hasFact(function, Fact::Folds);
}

const Node& belowRowOperators(const Node& node) {
  const bool passesRows = node.as<Filter>() != nullptr || node.as<Compute>() != nullptr;
  return passesRows && !isDelegating(node) ? belowRowOperators(*node.inputs[0]) : node;
}

/// The scanned column that alone tells groups apart, if all keys are scanned columns.
StoredPtr soleKey(Query& query, const Aggregate& aggregate, const Scan& scan) {
  StoredPtr sole;
  for (const Aggregate::Key& key : aggregate.keys) {
    if (!key.value->isColumn()) return nullptr;
    const auto bound = std::ranges::find(scan.columns, key.value->column, &Scan::Binding::column);
    if (bound == scan.columns.end()) return nullptr;
    if (key.dependent) continue;
    if (sole) return nullptr;
    sole = query.builder().stored(query.table(scan).column(bound->field));
  }
  return sole;
}

/// Emits the filters and computations between the scan and `node` for one row.
void applyAboveScan(Query& query, PipelineBuilder& kernel, const Node& node, Row& row,
                    Label dropped) {
  if (node.as<Scan>() != nullptr) return;
  applyAboveScan(query, kernel, *node.inputs[0], row, dropped);
  if (const auto* filter = node.as<Filter>()) {
    kernel.describe(describeFilter(query, filter->conditions));
    row.require(kernel, filter->conditions, dropped);
    return;
  }
  for (const auto& [column, value] : node.as<Compute>()->definitions) {
    row.bind(column, row.evaluateLazily(kernel, *value));
  }
}

struct Runs {
  Query& query;
  const Node& node;
  RowSet table;
  StoredPtr key;

  /// Emits `body` for each row of the run that starts at `first`.
  void forEachRow(PipelineBuilder& kernel, const Lazy& first, FunctionRef<void(Row)> body) const {
    Emitter& emit = kernel.emitter();
    kernel.pipeline().nearby = Pipeline::Nearby::AllButAtomics;
    const Variable next = emit.variable(first->read(kernel).bits.toUnsigned(kI64));
    const Value known =
        first->cursor() != nullptr ? first->cursor()->rowsToNext() : emit.constant(kI32, 0);
    emit.loop([&](Label done) {
      const Variable count = emit.variable(known);
      const Variable goesOn = emit.variable(emit.boolean(false));
      emit.ifThen(known == 0, [&] {
        kernel.poll();
        const Value own = key->values->load(kernel, next.get());
        emit.loop([&](Label counted) {
          count.set(count.get() + 1);
          const Value row = next.get() + count.get().toUnsigned(kI64);
          goesOn.set((row != kernel.argument(table.rows)) &
                     (key->values->load(kernel, row) == own));
          emit.jumpIf(!goesOn.test() | (count.get() == kRowsPerPoll), counted);
        });
      });
      emit.loop([&](Label added) {
        const Lazy position = LazyValue::rowNumber(next.get(), table.maxRows);
        Row row = table.rowAt(kernel, position);
        row.flow = {.position = position, .maxRows = table.maxRows, .complete = false};
        body(std::move(row));
        next.set(next.get() + 1);
        count.set(count.get() - 1);
        emit.jumpIf(count.get() == 0, added);
      });
      emit.jumpIf(!goesOn.test(), done);
    });
  }

  Row groupAt(PipelineBuilder& kernel, const Lazy& first) const {
    Emitter& emit = kernel.emitter();
    const auto& aggregate = std::get<Aggregate>(node.op);
    const Row head = table.rowAt(kernel, first);
    const Variable hasRows = emit.variable(emit.boolean(false));
    const Anchor start = emit.anchor();
    std::vector<Variable> parts;
    std::vector<Finalizer> finalizers;

    forEachRow(kernel, first, [&](Row row) {
      emit.block([&](Label dropped) {
        applyAboveScan(query, kernel, *node.inputs[0], row, dropped);
        GroupedRow grouped{.row = row, .key = {key->load(kernel, first->read(kernel).bits)}};
        AggregateFunctions functions(kernel, grouped);
        for (const Aggregate::Function& function : aggregate.functions) {
          finalizers.push_back(functions.add(function, query.plan().columns[function.column].type));
        }
        for (size_t i = 0; i < grouped.accumulators.size(); ++i) {
          const Accumulator& accumulator = grouped.accumulators[i];
          const Variable part = parts.emplace_back(emit.variable(accumulator.type));
          emit.at(start, [&] { part.set(0); });
          const Value value = accumulator.convert(grouped.contributions[i], accumulator.type);
          part.set(accumulator.combine(kernel, part.get(), value));
        }
        hasRows.set(emit.boolean(true));
      });
    });
    kernel.describe("aggregate each run of equal keys, with no table");
    emit.ifThen(!hasRows.test(), [&] { kernel.abandonRow(); });

    std::vector<Value> states;
    states.reserve(parts.size());
    for (const Variable& part : parts) states.push_back(part.get());
    Row group;
    for (const Aggregate::Key& each : aggregate.keys)
      group.bind(each.column, head[each.value->column]);
    for (size_t i = 0; i < finalizers.size(); ++i) {
      group.bind(aggregate.functions[i].column, LazyValue::of(finalizers[i](kernel, states)));
    }
    return group;
  }
};

}  // namespace

std::optional<RowSet> tryAggregateRuns(Query& query, const Node& node) {
  if (query.builder().options().floatSums == FloatSums::Wide)
    return std::nullopt;  // They need a table.
  const auto& aggregate = std::get<Aggregate>(node.op);
  const Node& source = belowRowOperators(*node.inputs[0]);
  const auto* scan = source.as<Scan>();
  if (scan == nullptr || !scan->keyFilters.empty() || isForced(Forced::HashGroups) ||
      node.inputs[0]->estimatedRows < kMinRowShare * source.estimatedRows ||
      !std::ranges::all_of(aggregate.functions, foldsAlone)) {
    return std::nullopt;
  }
  const StoredPtr key = soleKey(query, aggregate, *scan);
  if (!key || !key->origin->statistics().sorted || key->facts.type == TypeId::Interval ||
      key->values->type.bits > 64 || !hasShortRuns(*key->origin)) {
    return std::nullopt;
  }

  const Runs runs{query, node, rowSetOf(query, source), key};
  return RowSet{.name = runs.table.name,
                .rows = runs.table.rows,
                .maxRows = runs.table.maxRows,
                .rowAt = [runs](PipelineBuilder& kernel,
                                const Lazy& first) { return runs.groupAt(kernel, first); },
                .present =
                    [key](PipelineBuilder& kernel) {
                      const RowArray current = key->values->testInput(kernel);
                      RowArray previous = current;
                      previous.previous = true;
                      return RowTest{.inputs = {current, previous},
                                     .lanewise = true,
                                     .asksForNext = true,
                                     .passes = [](std::span<const Value> stored, const Bool&) {
                                       return stored[0] != stored[1];
                                     }};
                    }};
}

}  // namespace kiln
