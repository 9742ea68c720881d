#pragma once

#include "QueryEngine/Storage/LoadContext.h"
#include "QueryEngine/Storage/Segment.h"

// See `Column::rankIndexOn`.

namespace kiln {

/// Whether a whole column has one, if it is unique.
bool suitsRankIndex(const Segment& whole);

struct RankIndexShape {
  explicit RankIndexShape(const Segment& whole);

  uint64_t shift;  ///< A row's key is shift + step * stored.
  uint64_t step;
  uint64_t words;
};

/// Builds it on the host, and copies it to the device.
DeviceMemory makeRankIndex(const Segment& whole, ComputeDevice& device, const StopToken& stop);

}  // namespace kiln
