#include "QueryEngine/Device/Lanes.cuh"
#include "QueryEngine/Readers/Parquet/OnDevice/PageKernels.h"
#include "QueryEngine/Readers/Parquet/OnDevice/ValueKernels.h"

KILN_END_OF_LANE_CODE

KILN_LANE_KERNEL(kiln::parquet::kernels, CheckPages)
KILN_LANE_KERNEL(kiln::parquet::kernels, SnappyPages)
KILN_LANE_KERNEL(kiln::parquet::kernels, Lz4Pages)
KILN_LANE_KERNEL(kiln::parquet::kernels, GzipPages)
KILN_LANE_KERNEL(kiln::parquet::kernels, ZstdPages)
KILN_LANE_KERNEL(kiln::parquet::kernels, DecodePages)
KILN_LANE_KERNEL(kiln::parquet::kernels, DecodeDeltaPages)
KILN_LANE_KERNEL(kiln::parquet::kernels, MeasurePages)
