#include "QueryEngine/Optimizer/Estimator.h"

#include <cmath>
#include <utility>

namespace kiln::optimizer {
namespace {

/// Keeps products of many tables finite.
constexpr double kMaxRows = 1e30;
/// A query would not ask for the rows without a match if there were none.
constexpr double kMinUnmatchedShare = 0.1;

/// Guesses, for want of statistics.
constexpr double kElementsInList = 3;
constexpr double kFewValues = 1000;
constexpr double kRounds = 8;
constexpr double kWorkingRows = 1000;

double bounded(double rows) { return std::clamp(rows, 1.0, kMaxRows); }

ColumnSet columnsIn(const Estimate& estimate) {
  ColumnSet columns;
  for (const auto& [id, column] : estimate.columns) columns.add(id);
  return columns;
}

bool extracts(const Expr& expr) {
  return expr.kind == Expr::Kind::Call && expr.type.isString() &&
         !callsAny(expr, {"lower", "upper", "trim", "ltrim", "rtrim", "replace", "||", "concat",
                          "concat_ws", "cast", "try_cast", "coalesce", "case", "md5", "sha256",
                          "row", "struct_pack", "list_value", "order_key"});
}

bool isSorted(const ColumnEstimate& column) {
  return column.scan != nullptr && column.base != nullptr && column.base->statistics().sorted;
}

/// Of a column of a table; 0 unless it holds integers.
double spanOf(const ColumnEstimate& column) {
  if (column.base == nullptr || column.base->encoding().kind != Encoding::Kind::Integer) return 0;
  return static_cast<double>(column.base->statistics().range.span()) + 1;
}

/// Keeps a random share of the rows.
void thin(Estimate& estimate, double share) {
  for (auto& [id, column] : estimate.columns) {
    column.distinct = thinned(column.distinct, estimate.rows, share);
  }
  estimate.rows = bounded(estimate.rows * share);
}

void keepAtMost(Estimate& estimate, std::optional<uint64_t> rows) {
  if (rows) thin(estimate, std::min(1.0, static_cast<double>(*rows) / estimate.rows));
}

/// For rows that come from nowhere, and are taken to differ in every column.
Estimate ofDistinctRows(const Node& node, double count) {
  const double rows = bounded(count);
  Estimate estimate{.rows = rows, .baseRows = rows};
  forEachDefinition(node, [&](ColumnId column) { estimate.columns[column] = {rows, rows}; });
  return estimate;
}

Estimate withNewColumns(const Node& node, Estimate input, double growth) {
  Estimate estimate = ofDistinctRows(node, input.rows * growth);
  estimate.columns.merge(input.columns);
  return estimate;
}

Estimate ofUnion(const UnionAll& all, const std::vector<Estimate>& inputs) {
  Estimate estimate{.rows = 0};
  for (const ColumnId column : all.columns) estimate.columns[column].distinct = 0;
  for (size_t input = 0; input < inputs.size(); ++input) {
    estimate.rows += inputs[input].rows;
    for (size_t i = 0; i < all.columns.size(); ++i) {
      const ColumnEstimate& source = inputs[input].columns.at(all.sources[input][i]);
      ColumnEstimate& column = estimate.columns[all.columns[i]];
      column.distinct += source.distinct;
      column.domain = std::max({column.domain, source.domain, column.distinct});
    }
  }
  estimate.baseRows = estimate.rows;
  return estimate;
}

Estimate ofWindow(Estimator& estimator, const Window& window, Estimate input) {
  double partitions = 1;
  for (const ExprPtr& key : window.partition) partitions *= estimator.estimate(key, input).distinct;
  for (const Window::Function& function : window.functions) {
    const std::vector<ExprPtr>& args = function.call.args;
    double distinct = input.rows;
    if (function.call.name == "ntile") {
      const auto* tiles = std::get_if<Int128>(&args[0]->value);
      if (tiles != nullptr) distinct = static_cast<double>(*tiles);
    } else if (!function.isAggregate() && !args.empty()) {
      distinct = estimator.estimate(args[0], input).distinct;
    } else if (!function.isAggregate() || hasFact(function.call, Fact::Counts)) {
      distinct = input.rows / partitions;
    }
    distinct = bounded(std::min(distinct, input.rows));
    input.columns[function.call.column] = {distinct, distinct};
  }
  return input;
}

/// The share of rows with a match, of those with `candidates` on average, when a share `passing`
/// of pairs passes the conditions. `keyShare` of them have any candidate.
double matchedShare(double keyShare, double candidates, double passing) {
  const double share = std::min(keyShare, candidates);
  return share <= 0 ? 0 : share * (1 - std::pow(1 - passing, candidates / share));
}

}  // namespace

double joinedRows(JoinKind kind, const Matches& matches, double probeRows, double buildRows) {
  const auto unmatched = [](double share) { return std::max(1 - share, kMinUnmatchedShare); };
  const double probeAlone = probeRows * (1 - matches.probeShare);
  const double buildAlone = buildRows * (1 - matches.buildShare);
  switch (kind) {
    case JoinKind::Inner:
      return matches.pairs;
    case JoinKind::Left:
      return matches.pairs + probeAlone;
    case JoinKind::Right:
      return matches.pairs + buildAlone;
    case JoinKind::Full:
      return matches.pairs + probeAlone + buildAlone;
    case JoinKind::Semi:
      return probeRows * matches.probeShare;
    case JoinKind::Anti:
      return probeRows * unmatched(matches.probeShare);
    case JoinKind::RightSemi:
      return buildRows * matches.buildShare;
    case JoinKind::RightAnti:
      return buildRows * unmatched(matches.buildShare);
    default:
      return probeRows;
  }
}

double thinned(double distinct, double rows, double share) {
  if (share >= 1) return distinct;
  const double repeats = std::max(1.0, rows / distinct);
  return std::max(1.0, -distinct * std::expm1(repeats * std::log1p(-share)));
}

double domainBeside(const ColumnEstimate& key, const ColumnEstimate& other) {
  if (spanOf(key) == 0 || spanOf(other) == 0 || !other.base->statistics().sorted) return key.domain;
  const double all = other.base->statistics().distinct;
  const double within = all * std::min(1.0, spanOf(key) / spanOf(other));
  const double skipped = within / std::max(key.base->statistics().distinct, 1.0);
  return other.domain < all / 2 ? key.domain * std::max(skipped, 1.0) : key.domain;
}

void CompoundKey::add(double domain, const ColumnEstimate& a, const ColumnEstimate& b) {
  constexpr double kBeyondNoise = 1.15;
  product_ *= domain;
  largest_ = std::max(largest_, domain);
  const Column* larger = (rowsA_ > rowsB_ ? a : b).base;
  const Column* smaller = (rowsA_ > rowsB_ ? b : a).base;
  isOfLarger_ |= larger != nullptr && smaller != nullptr &&
                 larger->statistics().distinct > kBeyondNoise * smaller->statistics().distinct;
}

double CompoundKey::domain() const {
  const double rows = isOfLarger_ ? std::max(rowsA_, rowsB_) : std::min(rowsA_, rowsB_);
  return std::min(product_, std::max(largest_, rows));
}

Estimate Estimator::estimate(const Node& node) {
  std::vector<Estimate> inputs;
  inputs.reserve(node.inputs.size());
  for (const NodePtr& input : node.inputs) inputs.push_back(estimate(*input));
  return estimate(node, std::move(inputs));
}

Estimate Estimator::estimate(const Node& node, std::vector<Estimate> inputs) {
  const auto first = [&] { return std::move(inputs[0]); };
  const auto atMost = [&](std::optional<uint64_t> rows) {
    keepAtMost(inputs[0], rows);
    return first();
  };
  return std::visit(
      Overloaded{
          [&](const Scan& scan) { return ofScan(scan); },
          [&](const SharedScan& scan) { return ofSharedScan(scan); },
          [&](const Values& op) {
            return ofDistinctRows(node, static_cast<double>(op.rows.size()));
          },
          [&](const Series& op) { return ofDistinctRows(node, static_cast<double>(op.count)); },
          [&](const Filter& filter) { return ofFilter(filter, first()); },
          [&](const Compute& compute) {
            for (const auto& [column, value] : compute.definitions) {
              inputs[0].columns[column] = estimate(value, inputs[0]);
            }
            return first();
          },
          [&](const Aggregate& aggregate) { return ofAggregate(aggregate, inputs[0]); },
          [&](const Join&) { return ofJoin(node, first(), std::move(inputs[1])); },
          [&](const Sort& sort) { return atMost(sort.limit); },
          [&](const Limit& limit) { return atMost(limit.count); },
          [&](const Window& window) { return ofWindow(*this, window, first()); },
          [&](const AsofJoin&) {
            for (auto& [id, column] : inputs[1].columns) column.scan = nullptr;
            inputs[0].columns.merge(inputs[1].columns);
            return first();
          },
          [&](const Unnest&) {
            Estimate rows = withNewColumns(node, first(), kElementsInList);
            forEachDefinition(node, [&](ColumnId column) {
              rows.columns[column].isExtracted = plan_.columns[column].type.isString();
            });
            return rows;
          },
          [&](const Draw&) { return withNewColumns(node, first(), 1); },
          [&](const Recursion&) {
            return ofDistinctRows(node, inputs[0].rows + kRounds * inputs[1].rows);
          },
          [&](const WorkingRows&) { return ofDistinctRows(node, kWorkingRows); },
          [&](const UnionAll& all) { return ofUnion(all, inputs); }},
      node.op);
}

ColumnEstimate Estimator::estimate(const ExprPtr& expr, const Estimate& input) {
  if (expr->isCall("try_cast") && expr->type.isInteger() && expr->args[0]->type.isInteger()) {
    return estimate(expr->args[0], input);
  }
  if (const ExprPtr column = widenedColumn(expr)) return input.columns.at(column->column);
  ColumnEstimate result;
  for (const ColumnId column : columnsOf(*expr).list()) {
    result.distinct = std::min(result.distinct * input.columns.at(column).distinct, input.rows);
    result.domain = std::min(result.domain * input.columns.at(column).domain, input.baseRows);
    result.isExtracted |= expr->type.isString() && input.columns.at(column).isExtracted;
  }
  result.domain = std::max(result.domain, result.distinct);
  double most = expr->type == TypeId::Boolean ? 2 : kMaxRows;
  if (expr->isCall("partition_of")) {
    if (const auto* count = std::get_if<Int128>(&expr->args[0]->value)) {
      most = static_cast<double>(*count);
    }
  }
  // Sampling is worth its time only for what may well have few values.
  if (const Sample* values = hasFact(*expr, Fact::Coarsens) ? sample(expr, input) : nullptr) {
    const size_t seen = values->distinctValues();
    if (seen < values->size() / 2) most = static_cast<double>(seen);
  } else if (hasFact(*expr, Fact::Rounds) && expr->type.isFloating()) {
    result.isExtracted = true;
  } else if (expr->type.isString()) {
    result.isExtracted |= contains(*expr, &extracts);
  }
  result.distinct = std::min(result.distinct, most);
  result.domain = std::min(result.domain, most);
  return result;
}

Estimate Estimator::ofScan(const Scan& scan) const {
  const Table& table = *tables_[scan.table];
  const double rows = bounded(static_cast<double>(table.rows()));
  Estimate estimate{.rows = rows, .baseRows = rows};
  for (const auto& [field, id] : scan.columns) {
    const ColumnPtr column = table.column(field);
    const double distinct = std::clamp(column->statistics().distinct, 1.0, rows);
    estimate.columns[id] = {distinct, distinct, column.get(), &scan};
  }
  return estimate;
}

Estimate Estimator::ofSharedScan(const SharedScan& scan) {
  if (!shared_.contains(scan.index)) shared_[scan.index] = estimate(*plan_.shared[scan.index]);
  const Estimate& shared = shared_[scan.index];
  Estimate estimate{.rows = shared.rows, .baseRows = shared.baseRows};
  for (const auto& [source, column] : scan.columns) {
    estimate.columns[column] = shared.columns.at(source);
    estimate.columns[column].scan = nullptr;
  }
  return estimate;
}

Estimate Estimator::ofFilter(const Filter& filter, Estimate input) {
  std::map<ColumnId, Conditions> byColumn;
  // Conditions on sorted columns keep a run of a table's rows, as a year does of a calendar's.
  std::map<const Scan*, Conditions> onSorted;
  for (const ExprPtr& condition : filter.conditions) {
    const std::vector<ColumnId> columns = columnsOf(*condition).list();
    if (columns.size() != 1) continue;
    byColumn[columns[0]].push_back(condition);
    const ColumnEstimate& column = input.columns.at(columns[0]);
    if (isSorted(column)) onSorted[column.scan].push_back(condition);
  }
  const double all = selectivity(filter.conditions, input);
  const auto shareOf = [&](const Conditions& some) {
    return some.size() == filter.conditions.size() ? all : selectivity(some, input);
  };
  std::map<const Scan*, double> runs;
  double kept = all;
  for (const auto& [scan, conditions] : onSorted) {
    const double run = shareOf(conditions);
    // A query asks for a run in which its other tables have rows.
    const double matched = input.columns.at(columnsOf(*conditions[0]).list()[0]).matchedRun;
    runs[scan] = std::min(1.0, run / matched);
    kept *= runs[scan] / std::max(run, 1e-30);
  }
  Estimate result = input;
  thin(result, std::min(kept, 1.0));
  // That, and a condition on one column alone, removes whole values.
  for (auto& [id, column] : result.columns) {
    const bool isInRun = isSorted(column) && runs.contains(column.scan);
    if (!isInRun && !byColumn.contains(id)) continue;
    const double share = isInRun ? runs[column.scan] : shareOf(byColumn[id]);
    column.domain = std::max(1.0, column.domain * share);
    column.distinct = std::clamp(input.columns.at(id).distinct * share, 1.0, column.distinct);
  }
  return result;
}

Estimate Estimator::ofAggregate(const Aggregate& aggregate, const Estimate& input) {
  Estimate result{.baseRows = aggregate.keys.empty() ? 1 : input.baseRows};
  double extracted = 1;
  // The keys of one table have no more values than it has rows.
  std::map<const Scan*, double> ofTables;
  for (const Aggregate::Key& key : aggregate.keys) {
    ColumnEstimate& column = result.columns[key.column] = estimate(key.value, input);
    const Scan* scan = std::exchange(column.scan, nullptr);
    const bool isExtracted = std::exchange(column.isExtracted, false);
    if (key.dependent) continue;
    double& product = isExtracted ? extracted : ofTables.try_emplace(scan, 1).first->second;
    const double most = scan != nullptr && !isExtracted
                            ? static_cast<double>(tables_[scan->table]->rows())
                            : input.rows;
    product = bounded(std::min(product * column.distinct, most));
  }
  for (const auto& [scan, values] : ofTables)
    result.rows = std::min(result.rows * values, input.rows);
  // People mostly extract a key to have few groups. A table that is too small soon shows it, and
  // grows, while one that is too large has no replicas.
  result.rows = std::min(
      result.rows * std::max(std::sqrt(extracted), std::min(extracted, kFewValues)), input.rows);
  for (auto& [id, column] : result.columns)
    column.distinct = std::min(column.distinct, result.rows);
  const double groupRows = input.rows / result.rows;
  for (const Aggregate::Function& function : aggregate.functions) {
    // Counts cluster about their mean, though skew gives them a long tail.
    const bool counts = hasFact(function, Fact::Counts);
    const double sizes = std::min(std::sqrt(2 * input.rows), 64 + 16 * groupRows);
    const double distinct = std::min(result.rows, counts ? sizes : kMaxRows);
    result.columns[function.column] = {
        .distinct = distinct, .domain = distinct, .spread = spreadOf(function, input, groupRows)};
  }
  return result;
}

/// Takes the sizes of groups to follow a Poisson distribution.
std::optional<ColumnEstimate::Spread> Estimator::spreadOf(const Aggregate::Function& function,
                                                          const Estimate& input, double groupRows) {
  if (function.distinct || function.filter) return std::nullopt;
  if (hasFact(function, Fact::Counts)) return {{groupRows, std::sqrt(groupRows)}};
  const bool sumsColumn = hasFact(function, Fact::Sums) && function.args[0]->isColumn();
  const Sample* values = sumsColumn ? sample(function.args[0], input) : nullptr;
  if (values == nullptr) return std::nullopt;
  double sum = 0;
  double squares = 0;
  for (const double value : values->numbers) {
    if (!std::isfinite(value)) continue;
    sum += value;
    squares += value * value;
  }
  const double weight = groupRows / static_cast<double>(values->size());
  return {{sum * weight, std::sqrt(squares * weight)}};
}

Matches Estimator::matches(const Join& join, const Estimate& probe, const Estimate& build) {
  std::vector<Join::Key> keys = join.keys;
  Conditions residual;
  for (const ExprPtr& condition : join.conditions) {
    if (const auto key = asKey(*condition, columnsIn(probe), columnsIn(build))) {
      keys.push_back(*key);
    } else {
      residual.push_back(condition);
    }
  }

  CompoundKey compound(probe.baseRows, build.baseRows);
  double probeShare = 1;
  double buildShare = 1;
  for (const Join::Key& key : keys) {
    const ColumnEstimate probed = estimate(key.probe, probe);
    const ColumnEstimate built = estimate(key.build, build);
    const double domain = std::max(domainBeside(probed, built), domainBeside(built, probed));
    compound.add(domain, probed, built);
    probeShare *= std::min(1.0, built.distinct / domain);
    buildShare *= std::min(1.0, probed.distinct / domain);
  }
  const double domain = compound.domain();
  const double candidates = probe.rows * build.rows / domain;
  if (domain < compound.product()) {
    probeShare = std::max(probeShare, -std::expm1(-build.rows / domain));
    buildShare = std::max(buildShare, -std::expm1(-probe.rows / domain));
  }

  double passing = 1;
  if (!residual.empty()) {
    Estimate both = probe;
    both.columns.insert(build.columns.begin(), build.columns.end());
    passing = selectivity(residual, both);
  }
  return {candidates * passing, matchedShare(probeShare, candidates / probe.rows, passing),
          matchedShare(buildShare, candidates / build.rows, passing)};
}

Estimate Estimator::ofJoin(const Node& node, Estimate probe, Estimate build) {
  const Join& join = *node.as<Join>();
  const Matches matched = matches(join, probe, build);
  Estimate result{.rows = bounded(joinedRows(join.kind, matched, probe.rows, build.rows))};

  const bool keepsOnlyMatches = ignoresUnmatched(join.kind, 0) && ignoresUnmatched(join.kind, 1);
  std::map<ColumnId, ColumnEstimate> keys;
  for (const Join::Key& key : join.keys) {
    if (!keepsOnlyMatches || !key.probe->isColumn() || !key.build->isColumn()) continue;
    const ColumnEstimate& a = probe.columns.at(key.probe->column);
    const ColumnEstimate& b = build.columns.at(key.build->column);
    keys[key.probe->column] =
        keys[key.build->column] = {std::min(a.distinct, b.distinct), std::min(a.domain, b.domain)};
    if (!isSorted(b) || spanOf(a) == 0 || spanOf(b) == 0) continue;
    for (auto& [id, column] : build.columns) {
      if (column.scan == b.scan) column.matchedRun = std::min(1.0, spanOf(a) / spanOf(b));
    }
  }

  for (size_t i = 0; i < 2; ++i) {
    if (!yieldsInput(node, i)) continue;
    Estimate& side = i == 0 ? probe : build;
    const double matchedShare = i == 0 ? matched.probeShare : matched.buildShare;
    thin(side, ignoresUnmatched(join.kind, i) ? matchedShare : result.rows / side.rows);
    for (auto& [id, column] : side.columns) {
      if (padsInput(join.kind, i)) column.scan = nullptr;
      if (const auto key = keys.find(id); key != keys.end()) {
        column.distinct = std::min(column.distinct, key->second.distinct);
        column.domain = key->second.domain;
      }
      column.distinct = std::min(column.distinct, result.rows);
    }
    result.baseRows = std::max(result.baseRows, side.baseRows);
    result.columns.merge(side.columns);
  }
  if (join.kind == JoinKind::Mark) result.columns[join.mark] = {2, 2};
  return result;
}

}  // namespace kiln::optimizer
