#include <cmath>
#include <numbers>

#include "QueryEngine/Optimizer/Estimator.h"

namespace kiln::optimizer {
namespace {

constexpr double kUnknownSelectivity = 0.4;
constexpr double kNullShare = 0.2;
/// Real data has longer tails than the normal distribution.
constexpr double kMinTail = 0.001;
/// Fewer matches than this in a sample say little about their true share.
constexpr double kReliableHits = 8;

/// The scan that all of the expression's columns come from, if there is one.
const Scan* sourceScan(const Expr& expr, const Estimate& input) {
  const Scan* source = nullptr;
  bool single = true;
  forEachColumn(expr, [&](ColumnId column) {
    const Scan* scan = input.columns.at(column).scan;
    single = single && scan != nullptr && (source == nullptr || source == scan);
    source = scan;
  });
  return single ? source : nullptr;
}

double countHits(std::span<const Sample* const> samples) {
  double hits = 0;
  for (size_t i = 0; i < samples[0]->size(); ++i) {
    hits += std::ranges::all_of(samples, [&](const Sample* s) { return s->numbers[i] == 1; });
  }
  return hits;
}

/// For a comparison of a sum or a count with a literal.
std::optional<double> tailShare(const Expr& comparison, const Estimate& input) {
  const bool mirrored = comparison.args[0]->isLiteral();
  const Expr& value = *comparison.args[mirrored ? 1 : 0];
  const Expr& bound = *comparison.args[mirrored ? 0 : 1];
  if (!value.isColumn() || !bound.isLiteral()) return std::nullopt;
  const auto& spread = input.columns.at(value.column).spread;
  if (!spread) return std::nullopt;
  const double z = (sampledNumber(bound.value, bound.type) - spread->mean) / spread->deviation;
  if (!std::isfinite(z)) return std::nullopt;
  const double above = std::erfc(z / std::numbers::sqrt2) / 2;
  const bool wantsAbove = callsAny(comparison, {">", ">="}) != mirrored;
  return std::max(wantsAbove ? above : 1 - above, kMinTail);
}

}  // namespace

const Sample* Estimator::sample(const ExprPtr& expr, const Estimate& input) {
  const Scan* scan = sourceScan(*expr, input);
  if (scan == nullptr) return nullptr;
  return sampler_.sample(expr, tables_[scan->table]->rows(),
                         [&](ColumnId column) { return input.columns.at(column).base; });
}

double Estimator::selectivity(const Conditions& conditions, const Estimate& input) {
  std::vector<std::pair<const Scan*, Conditions>> byScan;
  double share = 1;
  for (const ExprPtr& condition : conditions) {
    if (sample(condition, input) == nullptr) {
      share *= guessedSelectivity(condition, input);
      continue;
    }
    const Scan* scan = sourceScan(*condition, input);
    auto group = std::ranges::find_if(byScan, [&](const auto& item) { return item.first == scan; });
    if (group == byScan.end()) group = byScan.insert(group, {scan, {}});
    group->second.push_back(condition);
  }
  for (const auto& [scan, group] : byScan) share *= sampledSelectivity(group, input);
  return share;
}

/// The conditions are about one scan, and are tested together so that their correlation shows.
double Estimator::sampledSelectivity(const Conditions& conditions, const Estimate& input) {
  std::vector<const Sample*> samples;
  for (const ExprPtr& condition : conditions) samples.push_back(sample(condition, input));
  const auto size = static_cast<double>(samples[0]->size());
  const double hits = countHits(samples);
  const bool isWholeTable =
      samples[0]->size() == tables_[sourceScan(*conditions[0], input)->table]->rows();
  if (hits >= kReliableHits || isWholeTable) return std::max(hits, 0.5) / size;

  double independent = 1;
  for (size_t i = 0; i < samples.size(); ++i) {
    const double own = countHits({&samples[i], 1});
    const double measured = (own + 0.5) / size;
    independent *=
        own > 0 ? measured : std::min(measured, guessedSelectivity(conditions[i], input));
  }
  return std::clamp(independent, hits / 2 / size, (hits + 1) * 2 / size);
}

double Estimator::guessedSelectivity(const ExprPtr& condition, const Estimate& input) {
  const Expr& test = *condition;
  const std::vector<ExprPtr>& args = test.args;
  if (test.isLiteral()) return test.value == Scalar(Int128{1}) ? 1 : 0;
  if (test.isCall("is_null")) return kNullShare;
  if (test.isCall("not")) return 1 - guessedSelectivity(args[0], input);
  if (callsAny(test, {"and", "or"})) {
    const bool isOr = test.isCall("or");
    double product = 1;
    for (const ExprPtr& arg : args) {
      const double share = guessedSelectivity(arg, input);
      product *= isOr ? 1 - share : share;
    }
    return isOr ? 1 - product : product;
  }
  if (test.isCall("in")) {
    return std::min(1.0, static_cast<double>(args.size() - 1) / estimate(args[0], input).distinct);
  }
  if (callsAny(test, {"=", "not_distinct", "<>", "is_distinct"})) {
    const double equal =
        1 / std::max({2.0, estimate(args[0], input).distinct, estimate(args[1], input).distinct});
    return callsAny(test, {"=", "not_distinct"}) ? equal : 1 - equal;
  }
  return isComparison(test) ? tailShare(test, input).value_or(kUnknownSelectivity)
                            : kUnknownSelectivity;
}

}  // namespace kiln::optimizer
