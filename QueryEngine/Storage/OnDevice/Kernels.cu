#include "QueryEngine/Device/Lanes.cuh"
#include "QueryEngine/Storage/OnDevice/PackKernels.h"
#include "QueryEngine/Storage/OnDevice/SliceKernel.h"
#include "QueryEngine/Storage/OnDevice/StringKernels.h"

KILN_END_OF_LANE_CODE

KILN_LANE_KERNEL(kiln::staging, StageSlices)
KILN_LANE_KERNEL(kiln::staging, MeasureNumbers)
KILN_LANE_KERNEL(kiln::staging, RecodeNumbers)
KILN_LANE_KERNEL(kiln::staging, MeasureBlocks)
KILN_LANE_KERNEL(kiln::staging, PackBits)
KILN_LANE_KERNEL(kiln::staging, GatherUuids)
KILN_LANE_KERNEL(kiln::staging, SketchKeys)
KILN_LANE_KERNEL(kiln::staging, CountDenseKeys)
KILN_LANE_KERNEL(kiln::staging, CountRepeats)
KILN_LANE_KERNEL(kiln::staging, FindRepeat)
KILN_LANE_KERNEL(kiln::staging, BuildRankIndex)
KILN_LANE_KERNEL(kiln::staging, GatherRows)
KILN_LANE_KERNEL(kiln::staging, MeasureStrings)
KILN_LANE_KERNEL(kiln::staging, SketchEntries)
KILN_LANE_KERNEL(kiln::staging, GroupEntries)
KILN_LANE_KERNEL(kiln::staging, PackStrings)
