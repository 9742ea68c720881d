#include "QueryEngine/Optimizer/Costs.h"

#include <algorithm>
#include <cmath>

namespace kiln::optimizer {
namespace {

constexpr double kPipelineCost = 50'000;
constexpr double kMaterializeCost = 20;
constexpr double kBloomTestCost = 10;
constexpr double kFlatStringCost = 16;
constexpr double kBytesClearedPerUnit = 5;
/// A key is dense when an array for it has at most this many slots for each row of its table.
constexpr double kMaxSlotsPerRow = 64;
constexpr double kAlwaysDenseSpan = 1 << 20;

/// Of one read from a structure of this size.
double accessCost(double bytes, bool ordered) {
  if (bytes <= 256e3) return 1;
  if (ordered) return 2;
  if (bytes <= 32e6) return 6;
  return bytes <= 128e6 ? 16 : 24;
}

double bitCost(double span, bool ordered) { return ordered ? 1 : accessCost(span / 8, false); }

bool stopsAtFirstMatch(JoinKind kind) {
  return kind == JoinKind::Semi || kind == JoinKind::Anti || kind == JoinKind::Mark;
}

/// The costs of one structure: in all to build, and for each probe.
struct Structure {
  double build;
  double probe;
};

Structure structureFor(const JoinShape& join, double buildRows) {
  using enum JoinKind;
  if (join.keys.empty()) return {buildRows * kMaterializeCost, buildRows * 2};
  const bool marksBuild = ignoresUnmatched(join.kind, 0) && join.kind != Inner && join.kind != Semi;
  const bool onlyTests =
      stopsAtFirstMatch(join.kind) && !join.hasConditions && join.keys.size() == 1;
  for (const auto& [probe, build] : join.keys) {
    if (marksBuild || !std::isfinite(build.span) || !(onlyTests || build.unique)) continue;
    const double bytes = onlyTests ? build.span / 8 : build.span * 4;
    return {buildRows * 2 * (1 + accessCost(bytes, build.ordered)) +
                build.span / 8 / kBytesClearedPerUnit,
            accessCost(bytes, probe.ordered)};
  }
  const double access = accessCost(buildRows * 16, false);
  return {buildRows * (kMaterializeCost + 3 * access), 4 + 2 * access};
}

/// One worker visits all of a probe's matches, so a few probes with many each leave a GPU idle.
double idleCost(const JoinShape& join, double probeRows, double buildRows) {
  constexpr double kBusyProbes = 1e5;
  constexpr double kShortChain = 64;
  if (stopsAtFirstMatch(join.kind) || join.keys.empty()) return 0;
  double keys = 1;
  for (const KeyPair& key : join.keys) keys *= key.build.distinct;
  return std::max(0.0, kBusyProbes - probeRows) * std::max(0.0, buildRows / keys - kShortChain);
}

/// Returns the share of the probe side's rows that is left.
double applyKeyFilters(const JoinShape& join, Work& probe) {
  if (!ignoresUnmatched(join.kind, 0)) return 1;
  double left = 1;
  for (const KeyPair& key : join.keys) {
    const double share = key.build.distinct / std::max(key.probe.domain, key.build.domain);
    if (!key.probe.filterable || share > kMaxKeyFilterSelectivity) continue;
    // Of a sorted table, only the zones that hold a run of keys are read.
    const bool isRun =
        key.probe.ordered && key.build.ordered && 2 * key.build.domain < key.probe.domain;
    probe.fixed += probe.tested * keyFilterCost(key.probe) * (isRun ? share : 1);
    probe.tested *= share;
    probe.flowing *= share;
    left *= share;
  }
  return left;
}

}  // namespace

double evaluationCost(const Expr& expr, const Estimate& input) {
  if (expr.isColumn()) {
    const Column* base = input.columns.at(expr.column).base;
    const bool coded = base != nullptr && base->encoding().kind != Encoding::Kind::Flat;
    return expr.type.isString() && !coded ? kFlatStringCost : 1;
  }
  double cost = 0;
  for (const ExprPtr& arg : expr.args) cost += evaluationCost(*arg, input);
  return cost;
}

KeyProfile profileOf(const ColumnEstimate& column) {
  KeyProfile profile{.distinct = column.distinct, .domain = column.domain};
  if (column.base == nullptr || column.base->encoding().kind != Encoding::Kind::Integer) {
    return profile;
  }
  const ColumnStatistics& statistics = column.base->statistics();
  const double span = static_cast<double>(statistics.range.span()) + 1;
  if (span <= kAlwaysDenseSpan + kMaxSlotsPerRow * static_cast<double>(column.base->rows())) {
    profile.span = span;
  }
  profile.ordered = statistics.sorted && column.scan != nullptr;
  return profile;
}

double keyFilterCost(const KeyProfile& probe) {
  return std::isfinite(probe.span) ? bitCost(probe.span, probe.ordered) : kBloomTestCost;
}

Work joinWork(const JoinShape& join, const Work& probe, const Work& build) {
  using enum JoinKind;
  Work streamed = probe;
  const double probeRows = probe.rows * applyKeyFilters(join, streamed);
  const Structure structure = structureFor(join, build.rows);
  streamed.flowing += probeRows * structure.probe + join.rows;
  streamed.fixed += idleCost(join, probeRows, build.rows);
  streamed.rows = join.rows;
  if (join.kind == Right || join.kind == Full) streamed.flowing += join.rows * kMaterializeCost;

  if (join.kind != RightSemi && join.kind != RightAnti && join.kind != Right) {
    streamed.fixed += build.total() + structure.build + kPipelineCost;
    return streamed;
  }
  // The result is read from the build side, so that is where a key filter from above goes.
  return {.rows = join.rows,
          .fixed = build.fixed + streamed.total() + 2 * kPipelineCost,
          .flowing = build.flowing + structure.build + build.rows * kRowCost,
          .tested = build.tested};
}

Work lookupWork(const JoinShape& join, const Work& probe, const KeyPair& key, double filterCost) {
  Work work = probe;
  const double access = accessCost(key.build.span * 2, key.probe.ordered);
  work.flowing += probe.rows * (access + filterCost * (access + 2)) + join.rows;
  work.rows = join.rows;
  return work;
}

}  // namespace kiln::optimizer
