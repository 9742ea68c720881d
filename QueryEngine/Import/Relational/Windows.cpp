#include "QueryEngine/Plan/Windows.h"

#include <algorithm>

#include "QueryEngine/Import/Relational/Relation.h"

namespace kiln {
namespace {

/// Whether a function of a window without an order is as well served by any sort of its partitions.
bool suitsAnyOrder(const Window::Function& function) {
  return coversAllPeers(function.frame) && !function.call.distinct &&
         hasFact(function.call, Fact::Folds);
}

/// In a frame that starts with its partition, a value counts where it first occurs.
void filterRepeats(Window& single, NodePtr& input, Plan& plan) {
  Window::Function& function = single.functions[0];
  Aggregate::Function& aggregate = function.call;
  const Window::Bound& end = function.frame.end;
  const bool splitsPeers =
      end.kind != Window::Bound::Kind::Unbounded && end.unit == Window::Unit::Rows;
  if (!aggregate.distinct || single.order.empty() || aggregate.args.size() != 1 ||
      function.frame.start.kind != Window::Bound::Kind::Unbounded || splitsPeers ||
      function.frame.exclusion != Window::Exclusion::None) {
    return;
  }
  std::vector<ExprPtr> keys = single.partition;
  keys.push_back(aggregate.args[0]);
  if (aggregate.filter) keys.push_back(aggregate.filter);
  const ExprPtr number = addRowNumbers(input, std::move(keys), single.order, plan);
  const ExprPtr isFirst = call("=", TypeId::Boolean, {number, literal(Int128{1}, TypeId::Int64)});
  aggregate.filter =
      aggregate.filter ? call("and", TypeId::Boolean, {aggregate.filter, isFirst}) : isFirst;
  aggregate.distinct = false;
}

/// Adds the function of `single` to a window that sorts as it needs.
void addToWindows(std::vector<Window>& windows, Window single) {
  Window::Function& function = single.functions[0];
  const bool anyOrder = single.order.empty() && suitsAnyOrder(function);
  if (anyOrder) function.frame.start = function.frame.end = {};
  const auto host = std::ranges::find_if(windows, [&](const Window& window) {
    return servesOrder(window, single) && (anyOrder || window.order.size() == single.order.size());
  });
  if (host != windows.end()) {
    host->functions.push_back(std::move(function));
  } else {
    windows.push_back(std::move(single));
  }
}

}  // namespace

NodePtr stackWindows(NodePtr input, std::vector<Window> singles, Plan& plan) {
  // A window without keys counts on its input's order, which any other destroys. Those with the
  // longest order come next, since their sort may serve the others.
  const auto hasKeys = [](const Window& each) {
    return !each.partition.empty() || !each.order.empty();
  };
  std::ranges::stable_sort(singles, {}, [&](const Window& each) {
    return std::pair{hasKeys(each), -std::ssize(each.order)};
  });
  std::vector<Window> windows;
  const auto stack = [&] {
    for (Window& window : windows) input = makeNode(std::move(window), std::move(input));
    windows.clear();
  };
  for (Window& single : singles) {
    if (hasKeys(single) && !windows.empty() && !hasKeys(windows[0])) stack();
    filterRepeats(single, input, plan);
    addToWindows(windows, std::move(single));
  }
  stack();
  return input;
}

ExprPtr addRowNumbers(NodePtr& node, std::vector<ExprPtr> partition, std::vector<Sort::Key> order,
                      Plan& plan) {
  const ColumnId number = plan.addColumn("row_number", TypeId::Int64);
  node = makeNode(Window{std::move(partition), std::move(order), {{{number, "row_number"}}}},
                  std::move(node));
  return plan.ref(number);
}

}  // namespace kiln
