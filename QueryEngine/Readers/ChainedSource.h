#pragma once

#include <memory>

#include "QueryEngine/Storage/ColumnSource.h"

namespace kiln {

/// The rows of `first`, and then those of `second`. Both know their number, have the same columns,
/// and may be read by several threads.
std::shared_ptr<ColumnSource> chained(std::shared_ptr<ColumnSource> first,
                                      std::shared_ptr<ColumnSource> second);

/// The parts [begin, end) of a source that may be read by several threads.
std::shared_ptr<ColumnSource> partsOf(const std::shared_ptr<ColumnSource>& source, size_t begin,
                                      size_t end);

}  // namespace kiln
