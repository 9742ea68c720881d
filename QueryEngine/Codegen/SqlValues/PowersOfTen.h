#pragma once

#include "QueryEngine/Codegen/SqlValues/ValueContext.h"

namespace kiln {

/// The address of the table that Runtime/FloatText.h describes.
Value powersOfTen(ValueContext& context);

}  // namespace kiln
