#pragma once

#include <span>
#include <vector>

#include "Shared/ThreadPool.h"
#include "Shared/Type.h"
#include "kiln/ArrowAbi.h"

namespace kiln {

/// Deals out a batch's rows, in order, to the shares that their last column names, and drops that
/// column.
/// @param batch  As a query yields it: `fields`, and then an INTEGER in [0, shares).
/// @return  A batch for each share; empty for one that gets no row.
std::vector<Owned<ArrowArray>> deal(std::span<const Field> fields, const ArrowArray& batch,
                                    size_t shares);

/// Deals out all batches of a query, and returns those of each share.
std::vector<std::vector<Owned<ArrowArray>>> shuffle(std::span<const Field> fields,
                                                    std::vector<Owned<ArrowArray>> batches,
                                                    size_t shares, ThreadPool& pool);

}  // namespace kiln
