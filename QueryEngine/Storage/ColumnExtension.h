#pragma once

#include "QueryEngine/Storage/EncodedColumn.h"
#include "QueryEngine/Storage/LoadContext.h"

namespace kiln {

/// A column of the rows of `older` and then those of `added`, with the segments of both. If a few
/// rows fit its encoding, they go behind the old ones in the same arrays, where `older` never
/// looks; its ranges are then bounds. Otherwise all is encoded anew.
/// @param onHost  `older`, or its copy on the host.
std::shared_ptr<const EncodedColumn> extendColumn(const ColumnPtr& older,
                                                  const EncodedColumn& onHost,
                                                  std::vector<Segment> added,
                                                  const LoadContext& workers);

}  // namespace kiln
