#include "QueryEngine/Split/Prices.h"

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

}  // namespace

Prices::Prices(const Plan& plan, optimizer::Tables tables, size_t shares)
    : plan_(plan), tables_(tables), shares_(static_cast<double>(shares)), estimator_(plan, tables) {
  for (const NodePtr& shared : plan.shared) learn(*shared);
  learn(*plan.root);
}

const optimizer::Estimate& Prices::learn(const Node& node) {
  std::vector<optimizer::Estimate> inputs;
  for (const NodePtr& input : node.inputs) inputs.push_back(learn(*input));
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
  return wait + rows * rowBytes(node) * kByteCost * (sent + part(to)) / 2;
}

double Prices::locallyDistinct(const Node& node, const std::vector<ExprPtr>& values) const {
  const optimizer::Estimate& input = estimates_.at(&node);
  double distinct = 1;
  for (const ExprPtr& value : values) {
    distinct = std::min(distinct * estimator_.estimate(value, input).distinct, input.rows);
  }
  // Key filters may have removed whole values or single rows.
  const double rows = node.estimatedRows;
  distinct = optimizer::thinned(distinct, input.rows, rows / input.rows);
  return std::min(rows, shares_ * optimizer::thinned(distinct, rows, 1 / shares_));
}

bool Prices::isWorthSending(const KeyFilter& filter, double scanRows, double buildRows) const {
  const double dropped = scanRows * (1 / std::max(filter.selectivity, 1e-9) - 1);
  return dropped * 4 * kOperatorCost / shares_ > kStage + buildRows * sizeof(int64_t) * kByteCost;
}

double Prices::storedBytes(const Scan& scan) const {
  double bytes = 0;
  for (const Scan::Binding& binding : scan.columns) {
    const ColumnPtr column = tables_[scan.table]->column(binding.field);
    const bool isFlat = column->encoding().kind == Encoding::Kind::Flat;
    bytes += static_cast<double>(column->rows() * column->encoding().width +
                                 (isFlat ? column->statistics().totalBytes : 0));
  }
  return bytes;
}

}  // namespace kiln::split
