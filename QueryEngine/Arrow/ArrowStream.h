#pragma once

#include <cstddef>

#include "kiln/ArrowAbi.h"

namespace kiln {

/// The next batch of a stream; empty at its end.
/// @throws InputError  The stream failed, or the batch is no struct of `columns` children.
Owned<ArrowArray> nextBatch(ArrowArrayStream& stream, size_t columns);

/// @throws InputError  The stream failed.
Owned<ArrowSchema> schemaOf(ArrowArrayStream& stream);

/// @throws InputError  It is no struct of `columns` children, or has a NULL row.
void checkBatch(const ArrowArray& batch, size_t columns);

}  // namespace kiln
