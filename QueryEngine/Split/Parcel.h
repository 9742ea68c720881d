#pragma once

#include <span>
#include <string>
#include <string_view>

#include "Shared/Type.h"
#include "kiln/ArrowAbi.h"

// A parcel is one batch of rows on its way to another process. Its numbers are only as wide as
// their range needs, since a network is slower than packing them.

namespace kiln {

/// @param batch  As a query yields it: in host memory, and with no offset.
std::string toParcel(std::span<const Field> fields, const ArrowArray& batch);

/// A copy of the batch that `toParcel` was given with the same `fields`.
Owned<ArrowArray> fromParcel(std::span<const Field> fields, std::string_view parcel);

}  // namespace kiln
