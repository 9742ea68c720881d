#pragma once

#include <string>
#include <string_view>

#include "Shared/FunctionRef.h"
#include "kiln/ArrowAbi.h"

namespace kiln {

/// Replaces an array of strings, none of them NULL, by what `change` makes of each.
void mapStrings(const ArrowSchema& field, ArrowArray& strings,
                FunctionRef<std::string(std::string_view)> change);

}  // namespace kiln
