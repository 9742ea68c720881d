#pragma once

#include "QueryEngine/Storage/OnDevice/ColumnWork.h"

namespace kiln {

/// Packs the integers, codes or offsets of an encoded column to bits, if that saves enough.
void packIfItPays(Segment& whole, ColumnArrays& arrays, const ColumnWork& work);

}  // namespace kiln
