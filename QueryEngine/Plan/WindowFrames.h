#pragma once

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

}  // namespace kiln
