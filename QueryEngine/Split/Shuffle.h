#pragma once

#include <span>
#include <vector>

#include "Shared/ThreadPool.h"
#include "Shared/Type.h"
#include "kiln/ArrowAbi.h"

namespace kiln {

/// Deals out a query's rows, in order, to the shares that their last column names, and drops that
/// column.
/// @param batches  As a query yields them: `fields`, and then an INTEGER in [0, shares).
/// @return  The batches of each share.
std::vector<std::vector<Owned<ArrowArray>>> shuffle(std::span<const Field> fields,
                                                    std::vector<Owned<ArrowArray>> batches,
                                                    size_t shares, ThreadPool& pool);

}  // namespace kiln
