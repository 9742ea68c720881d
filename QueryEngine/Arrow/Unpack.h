#pragma once

#include <span>

#include "QueryEngine/Arrow/ArrowExport.h"
#include "Shared/Packed.h"

namespace kiln {

/// Values of any type as an array of `arrowSchema`'s.
/// @throws ExecutionError  They have too many bytes or items for one array.
/// @throws UnsupportedError  An interval is too long for Arrow.
Owned<ArrowArray> unpackToArrow(const Type& type, std::span<const Payload> values);

}  // namespace kiln
