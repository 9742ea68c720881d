#pragma once

#include "QueryEngine/Codegen/SqlValues/ValueContext.h"

namespace kiln {

/// The address of the table that Intrinsics/FloatText.h describes.
Value powersOfTen(ValueContext& context);

}  // namespace kiln
