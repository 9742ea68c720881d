#pragma once

#include <algorithm>

#include "QueryEngine/Plan/Plan.h"

namespace kiln {

/// Whether the frame always holds all of a row's peers: in a window without an order, its whole
/// partition.
inline bool coversAllPeers(const Window::Extent& frame) {
  const auto reachesPastPeers = [](const Window::Bound& bound) {
    return bound.kind == Window::Bound::Kind::Unbounded ||
           (bound.kind == Window::Bound::Kind::Current && bound.unit != Window::Unit::Rows);
  };
  return reachesPastPeers(frame.start) && reachesPastPeers(frame.end) &&
         frame.exclusion == Window::Exclusion::None;
}

/// Whether the rows of `sorted`, in its order, are in an order that `window` can use too.
inline bool servesOrder(const Window& sorted, const Window& window) {
  const auto sameValue = [](const ExprPtr& a, const ExprPtr& b) { return sameExpr(*a, *b); };
  const auto sameKey = [&](const Sort::Key& a, const Sort::Key& b) {
    return sameValue(a.value, b.value) && a.descending == b.descending &&
           a.nullsFirst == b.nullsFirst;
  };
  return std::ranges::is_permutation(sorted.partition, window.partition, sameValue) &&
         std::ranges::mismatch(window.order, sorted.order, sameKey).in1 == window.order.end();
}

}  // namespace kiln
