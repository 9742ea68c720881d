#include "QueryEngine/Split/Prices.h"

#include <map>

#include "QueryEngine/Arrow/ArrowExport.h"
#include "QueryEngine/Optimizer/Costs.h"

namespace kiln::split {
namespace {

using optimizer::kOperatorCost;
using optimizer::kRowCost;

/// Of making a byte of Arrow, sending it, and encoding it again.
constexpr double kByteCost = 25;
/// Makes a worker prefer its share of a table to all of it, where both serve.
constexpr double kKeptByteCost = 0.25;
constexpr double kKeyFilterCost = 3;
/// More groups than this do not stay in a cache.
constexpr double kManyGroups = 1e5;
constexpr double kUnknownTextBytes = 24;

/// Visits the key filters that joins above `tree` have put on its scans.
void forEachKeyFilter(const Node& tree, FunctionRef<void(const Node&, const KeyFilter&)> visit) {
  const std::set<uint32_t> own = joinsIn(tree);
  forEachNode(tree, [&](const Node& node) {
    const auto* scan = node.as<Scan>();
    if (scan == nullptr) return;
    for (const KeyFilter& filter : scan->keyFilters) {
      if (!own.contains(filter.join)) visit(node, filter);
    }
  });
}

}  // namespace

std::set<uint32_t> joinsIn(const Node& tree) {
  std::set<uint32_t> ids;
  forEachNode(tree, [&](const Node& node) {
    if (const auto* join = node.as<Join>()) ids.insert(join->id);
  });
  return ids;
}

Prices::Prices(const Plan& plan, optimizer::Tables tables, size_t shares)
    : plan_(plan), tables_(tables), shares_(static_cast<double>(shares)), estimator_(plan, tables) {
  for (const NodePtr& shared : plan.shared) learn(*shared);
  learn(*plan.root);
}

const optimizer::Estimate& Prices::learn(const Node& node) {
  std::vector<optimizer::Estimate> inputs;
  for (const NodePtr& input : node.inputs) inputs.push_back(learn(*input));
  if (const auto* join = node.as<Join>()) buildSides_[join->id] = node.inputs[1].get();
  return estimates_[&node] = estimator_.estimate(node, std::move(inputs));
}

double Prices::work(const Node& node, std::span<const Spread* const> inputs) const {
  const auto part = [&](size_t input) { return inputs[input]->isSplit() ? 1 / shares_ : 1; };
  const auto* scan = node.as<Scan>();
  const double kept = scan != nullptr ? storedBytes(*scan) * kKeptByteCost : 0;
  return (ownWork(node) + kept) * part(0) + (node.as<Join>() ? buildWork(node) * part(1) : 0);
}

double Prices::ownWork(const Node& node) const {
  if (const auto* scan = node.as<Scan>()) {
    return estimates_.at(&node).rows * kKeyFilterCost *
           static_cast<double>(scan->keyFilters.size());
  }
  if (node.inputs.empty()) return node.estimatedRows;
  const Node& input = *node.inputs[0];
  if (node.as<Join>()) return input.estimatedRows * kOperatorCost + node.estimatedRows * kRowCost;

  double perRow = 0;
  forEachExpr(node, [&](const ExprPtr& expr) {
    const bool isOwn = node.as<Compute>() || node.as<AsofJoin>();
    perRow += optimizer::evaluationCost(*expr, estimates_.at(isOwn ? &node : &input));
  });
  if (node.as<Aggregate>()) {
    perRow += kOperatorCost * (node.estimatedRows > kManyGroups ? 3 : 1);
  } else if (!node.as<Filter>() && !node.as<Compute>()) {
    perRow += kOperatorCost * (node.estimatedRows > kManyGroups ? 8 : 1);
  }
  return input.estimatedRows * perRow + node.estimatedRows * kRowCost;
}

double Prices::buildWork(const Node& node) const {
  const Node& build = *node.inputs[1];
  const auto* scan = build.as<Scan>();
  const bool isLookup = scan != nullptr && scan->keyFilters.empty() && node.as<Join>()->uniqueBuild;
  return isLookup ? 0 : build.estimatedRows * 2 * kOperatorCost;
}

double Prices::rowBytes(const Node& node) const {
  double bytes = 1;
  for (const ColumnId column : node.output) {
    const Type& type = plan_.columns[column].type;
    if (!type.isString()) {
      bytes += type == TypeId::Boolean ? 1 : arrowWidth(type);
    } else if (const Column* base = estimates_.at(&node).columns.at(column).base) {
      const auto rows = static_cast<double>(base->rows() + 1);
      bytes += sizeof(int32_t) + static_cast<double>(base->statistics().totalBytes) / rows;
    } else {
      bytes += kUnknownTextBytes;
    }
  }
  return bytes;
}

double Prices::exchange(const Node& node, double rows, Spread::Kind from, Spread::Kind to) const {
  const auto part = [&](Spread::Kind kind) {
    return kind == Spread::Kind::Split ? 1 / shares_ : 1;
  };
  // Every sender of a broadcast sends its rows to all others.
  const double sent = part(from) * (to == Spread::Kind::Whole ? (1 + shares_) / 2 : 1);
  const double wait = to == Spread::Kind::One ? 0.7 * kStage : kStage;
  return wait + rows * rowBytes(node) * kByteCost * (sent + part(to)) / 2 +
         keyFiltersFromAbove(node);
}

/// Estimates count on key filters. But one whose join is in a later stage needs its keys worked out
/// once more, by every worker or in a stage of their own; or else it is lost.
double Prices::keyFiltersFromAbove(const Node& tree) const {
  const auto [known, isNew] = keyFilterPrices_.try_emplace(&tree, 0);
  if (!isNew) return known->second;
  std::map<uint32_t, double> saved;
  forEachKeyFilter(tree, [&](const Node& scan, const KeyFilter& filter) {
    saved[filter.join] += savedBy(filter, estimates_.at(&scan).rows);
  });
  for (const auto& [join, saving] : saved) {
    const Node& build = *buildSides_.at(join);
    double work = 0;
    forEachNode(build, [&](const Node& node) { work += ownWork(node); });
    known->second += std::min({saving, work, work / shares_ + sendingKeys(build.estimatedRows)});
  }
  return known->second;
}

double Prices::locallyDistinct(const Node& node, const std::vector<ExprPtr>& values) const {
  const optimizer::Estimate& input = estimates_.at(&node);
  double distinct = 1;
  for (const ExprPtr& value : values) {
    distinct = std::min(distinct * estimator_.estimate(value, input).distinct, input.rows);
  }
  // A key filter on one of the values removes whole groups, and any other single rows.
  double keptGroups = 1;
  forEachKeyFilter(node, [&](const Node&, const KeyFilter& filter) {
    const auto isTested = [&](const ExprPtr& x) {
      return x->isColumn() && x->column == filter.column;
    };
    if (std::ranges::any_of(values, isTested))
      keptGroups = std::min(keptGroups, filter.selectivity);
  });
  const double rows = node.estimatedRows;
  keptGroups = std::min(1.0, std::max(keptGroups, rows / input.rows));
  const double left = input.rows * keptGroups;
  distinct = optimizer::thinned(distinct * keptGroups, left, rows / left);
  return std::min(rows, shares_ * optimizer::thinned(distinct, rows, 1 / shares_));
}

double Prices::savedBy(const KeyFilter& filter, double scanRows) const {
  return scanRows * (1 - filter.selectivity) * 4 * kOperatorCost / shares_;
}

double Prices::sendingKeys(double rows) { return kStage + rows * sizeof(int64_t) * kByteCost; }

bool Prices::isWorthSending(const KeyFilter& filter, double scanRows, double buildRows) const {
  return savedBy(filter, scanRows) > sendingKeys(buildRows);
}

double Prices::storedBytes(const Scan& scan) const {
  double bytes = 0;
  for (const Scan::Binding& binding : scan.columns) {
    const ColumnPtr column = tables_[scan.table]->column(binding.field);
    const bool isFlat = column->encoding().kind == Encoding::Kind::Flat;
    bytes += static_cast<double>(column->encoding().bytesFor(column->rows()) +
                                 (isFlat ? column->statistics().totalBytes : 0));
  }
  return bytes;
}

}  // namespace kiln::split
