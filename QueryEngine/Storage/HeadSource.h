#pragma once

#include <memory>

#include "QueryEngine/Storage/ColumnSource.h"

namespace kiln {

/// The first `rows` rows of a source, or all if it has fewer. A read goes no further than those.
std::shared_ptr<ColumnSource> headOf(std::shared_ptr<ColumnSource> source, uint64_t rows);

}  // namespace kiln
