#include "QueryEngine/Execution/Parts/Waves.h"

#include <malloc.h>

#include <algorithm>

#include "CudaMgr/Host/HostPool.h"
#include "QueryEngine/Arrow/ArrowExport.h"
#include "QueryEngine/Execution/Parts/LateColumns.h"
#include "QueryEngine/Execution/Parts/PlanPlace.h"
#include "QueryEngine/Execution/Results/Ranges.h"
#include "QueryEngine/Optimizer/Partial.h"
#include "QueryEngine/Plan/Functions.h"
#include "QueryEngine/Plan/PlanDocument.h"
#include "QueryEngine/Storage/BatchSpool.h"
#include "QueryEngine/Storage/TableBuilder.h"

namespace kiln {
namespace {

/// The node that the rows of the table's only scan stream to, if they do so to the root or to an
/// aggregate that merges exactly, and all that they meet is the same for each wave.
std::optional<PlanPlace> topOfWaves(const QueryInput& input, const Table& table) {
  const Plan& plan = input.plan;
  const std::optional<PlanPlace> scan = onlyScanOf(input, table);
  if (!scan) return std::nullopt;
  PlanPlace top = *scan;
  while (!top.isTop() && distributesOver(*top.parent().in(plan), top.inputs.back())) {
    top = top.parent();
  }
  if (!top.isTop()) {
    top = top.parent();
    const auto* aggregate = top.in(plan)->as<Aggregate>();
    if (aggregate == nullptr ||
        std::ranges::any_of(aggregate->functions, &Aggregate::Function::distinct)) {
      return std::nullopt;
    }
  }
  bool repeats = true;
  const auto check = [&](const Node& node) { repeats &= isRepeatable(node); };
  forEachNode(std::as_const(*top.in(plan)), check);
  for (const NodePtr& shared : plan.shared) {
    if (shared) forEachNode(std::as_const(*shared), check);
  }
  return repeats ? std::optional(top) : std::nullopt;
}

/// Whatever facts a wave has.
bool mayRefuse(const Plan& plan) {
  bool refuses = std::ranges::any_of(plan.outputs, [&](const Plan::Output& output) {
    return plan.columns[output.column].type == TypeId::Interval;
  });
  const auto isChoosy = [](const Expr& part) {
    return part.kind == Expr::Kind::Call && mayRefuseValues(part);
  };
  forEachNode(plan, [&](const Node& node) {
    forEachExpr(node, [&](const ExprPtr& expr) { refuses |= contains(*expr, isChoosy); });
  });
  return refuses;
}

class WaveRunner final : public ForeignEvaluator {
 public:
  WaveRunner(QueryInput query, size_t table, std::shared_ptr<Toolchain> toolchain,
             const StopToken& stop, RunProgress& progress)
      : query_(std::move(query)),
        table_(table),
        toolchain_(std::move(toolchain)),
        stop_(stop),
        progress_(progress) {
    uint64_t otherBytes = 0;
    forEachNode(query_.plan, [&](const Node& node) {
      if (const auto* series = node.as<Series>())
        otherBytes += std::min<uint64_t>(series->count, UINT32_MAX) * 8;
      const auto* scan = node.as<Scan>();
      if (scan == nullptr) return;
      for (const Scan::Binding& binding : scan->columns) {
        if (scan->table == table) fields_.push_back(binding.field);
        if (scan->table != table) otherBytes += query_.tables[scan->table]->rows() * 8;
      }
    });
    // Each wave builds its joins again.
    mostBytes_ = std::max(bytesAtATime(*toolchain_->device), 2 * otherBytes);
    bytes_ = std::max(mostBytes_ / 8 + 1, 2 * otherBytes);
  }

  /// Runs the first wave. Nothing if a later one, with other dictionaries, might not compile.
  /// @param fallsBack  Rather than load the table only to find that DuckDB must run the query.
  std::optional<ResultSet> begin(bool fallsBack = false) {
    try {
      std::optional<ResultSet> first = runWave();
      return usedEvaluator_ ? std::nullopt : std::move(first);
    } catch (const UnsupportedError&) {
      if (fallsBack) throw;
      return std::nullopt;
    }
  }

  Batches more() {
    for (;;) {
      if (Batches rows = rest_ ? counted(rest_()) : Batches(); !rows.empty()) return rows;
      std::optional<ResultSet> wave = runWave();
      if (!wave) break;
      if (!wave->batches.empty()) return std::move(wave->batches);
    }
    if (isSelective()) query_.tables[table_]->noteWorthKeeping();
    return {};
  }

  ColumnPtr evaluate(const Expr& expr, const Column& entries, const StopToken& stop) override {
    usedEvaluator_ = true;
    return query_.evaluator->evaluate(expr, entries, stop);
  }

  std::vector<ColumnPtr> evaluate(std::span<const ExprPtr> exprs, std::span<const Field> fields,
                                  std::vector<Owned<ArrowArray>> rows, bool groups,
                                  const StopToken& stop) override {
    return query_.evaluator->evaluate(exprs, fields, std::move(rows), groups, stop);
  }

 private:
  /// With under one row in so many, much of a wave has none.
  static constexpr uint64_t kRareRows = 4096;

  bool isSelective() const { return rowsOut_ < rowsIn_ / 8; }

  std::optional<ResultSet> runWave() {
    rest_ = nullptr;
    wave_ = nullptr;
    Table& whole = *query_.tables[table_];
    auto source = whole.source()->wave(position_, fields_, bytes_);
    if (!source) return std::nullopt;
    bytes_ = std::min(4 * bytes_, isSelective() ? 3 * mostBytes_ : mostBytes_);
    const auto rows = std::make_shared<Table>(whole.name(), std::move(source), true);
    QueryInput query = copyOf(query_);
    query.tables[table_] = rows;
    if (query.evaluator != nullptr) query.evaluator = this;
    wave_ = rowsOut_ < rowsIn_ / kRareRows ? prepareOverChosenRows(query, table_, toolchain_, stop_)
                                           : nullptr;
    if (!wave_) wave_ = prepareQuery(std::move(query), toolchain_, stop_);
    ResultSet result = wave_->run(stop_, {.streams = true});
    rest_ = std::exchange(result.more, nullptr);
    result.totalRows.reset();
    result.batches = counted(std::move(result.batches));
    progress_.sourceRowsDone = rowsIn_;
    progress_.sourceRows = whole.knownRows().value_or(0);
    rowsIn_ += rows->rows();
    return result;
  }

  Batches counted(Batches batches) {
    for (const Owned<ArrowArray>& batch : batches) rowsOut_ += batch->length;
    return batches;
  }

  const QueryInput query_;
  const size_t table_;
  const std::shared_ptr<Toolchain> toolchain_;
  const StopToken& stop_;
  RunProgress& progress_;
  std::vector<size_t> fields_;
  uint64_t position_ = 0;
  uint64_t bytes_ = 0;
  uint64_t mostBytes_ = 0;
  uint64_t rowsIn_ = 0;
  uint64_t rowsOut_ = 0;
  bool usedEvaluator_ = false;
  std::shared_ptr<const PreparedQuery> wave_;
  MoreBatches rest_;  ///< Of that wave.
};

ResultSet runOnce(const std::shared_ptr<const PreparedQuery>& query, Taker taker,
                  const StopToken& stop) {
  ResultSet result = query->run(stop, {.byRanges = true, .streams = taker != Taker::Whole});
  if (!result.more) return result;
  const auto held = std::make_shared<std::pair<std::shared_ptr<const PreparedQuery>, MoreBatches>>(
      query, std::move(result.more));
  result.more = [held] { return held->second(); };
  return result;
}

std::optional<ResultSet> foldWaves(QueryInput query, size_t table, const PlanPlace& aggregate,
                                   Taker taker, const std::shared_ptr<Toolchain>& toolchain,
                                   const StopToken& stop, RunProgress& progress) {
  const PlanPlace partial = splitAt(query.plan, aggregate, false);
  QueryInput each = copyOf(query);
  narrowTo(each, partial);
  WaveRunner waves(std::move(each), table, toolchain, stop, progress);
  std::optional<ResultSet> first = waves.begin();
  if (!first) return std::nullopt;
  TableBuilder partials(first->fields, *toolchain->device, stop);
  partials.add(std::move(first->batches));
  for (Batches rows = waves.more(); !rows.empty(); rows = waves.more())
    partials.add(std::move(rows));

  replaceWithTable(query, partial.in(query.plan), partials.finish("partial aggregates"));
  query.tables[table] = query.tables.back();
  query.mayRunOnce = true;
  return runOnce(prepareQuery(std::move(query), toolchain, stop), taker, stop);
}

}  // namespace

std::optional<size_t> chooseWavedTable(const QueryInput& input, const UsedFields& used, Taker taker,
                                       const ComputeDevice& device) {
  using enum ColumnSource::Waves;
  if (taker == Taker::Device) return std::nullopt;
  const Table* largest = nullptr;
  for (const auto& [table, fields] : used) {
    ColumnSource* const source = table->source();
    if (source == nullptr || source->waves() == Never || table->isWorthKeeping() ||
        (source->waves() == WhileLocked && taker != Taker::Writer) ||
        (taker == Taker::Whole && !source->hasSpilled()) ||
        std::ranges::all_of(fields, std::bind_front(&Table::isLoaded, table))) {
      continue;
    }
    const std::optional<PlanPlace> top = topOfWaves(input, *table);
    if (!top) continue;
    const bool folds = top->in(input.plan)->as<Aggregate>() != nullptr;
    if (folds ? !source->hasSpilled() : taker == Taker::Whole) continue;
    // Fewer are worth keeping.
    if (!isLarge(*source, std::vector(fields.begin(), fields.end()), 4 * bytesAtATime(device)))
      continue;
    const auto rowsOf = [](const Table* one) { return one->knownRows().value_or(UINT64_MAX); };
    if (largest == nullptr || rowsOf(table) > rowsOf(largest)) largest = table;
  }
  if (largest == nullptr) return chooseTableWithLateColumns(input, device);
  return onlyScanOf(input, *largest)->in(input.plan)->as<Scan>()->table;
}

std::optional<ResultSet> runInWaves(const QueryInput& input, Taker taker,
                                    std::shared_ptr<Toolchain> toolchain, const StopToken& stop,
                                    RunProgress& progress) {
  const size_t position = input.wavedTable.value();
  const Table& table = *input.tables[position];
  const std::optional<PlanPlace> top = topOfWaves(input, table);
  if (!top) {
    const auto few = prepareOverChosenRows(input, position, toolchain, stop);
    return few ? std::optional(runOnce(few, taker, stop)) : std::nullopt;
  }
  if (top->in(input.plan)->as<Aggregate>() != nullptr) {
    return foldWaves(copyOf(input), position, *top, taker, toolchain, stop, progress);
  }
  const auto waves =
      std::make_shared<WaveRunner>(copyOf(input), position, std::move(toolchain), stop, progress);
  const bool usesJoin = std::ranges::any_of(
      allNodes(input.plan), [](const Node* node) { return node->as<Join>() != nullptr; });
  std::optional<ResultSet> result =
      waves->begin(input.delegation == Delegation::IfCheaper && !usesJoin);
  if (!result) return std::nullopt;
  if (result->batches.empty()) result->batches = waves->more();
  if (result->batches.empty()) return result;
  result->more = [waves] { return waves->more(); };
  if (mayRefuse(input.plan) || table.source()->waves() == ColumnSource::Waves::MayWiden) {
    spoolRest(*arrowSchema(result->fields), result->more, result->batches);
    device::HostPool::instance().trimTo(0);  // What takes the rows cannot use the waves' memory.
    malloc_trim(0);
    return result;
  }
  const Node* source = input.plan.root.get();
  while (source->as<Compute>() != nullptr) source = source->inputs[0].get();
  if (source->as<Scan>() != nullptr) result->totalRows = table.knownRows();
  return result;
}

}  // namespace kiln
