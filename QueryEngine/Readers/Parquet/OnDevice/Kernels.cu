#include "QueryEngine/Device/Lanes.cuh"
#include "QueryEngine/Readers/Parquet/OnDevice/NestKernels.h"
#include "QueryEngine/Readers/Parquet/OnDevice/PageKernels.h"

KILN_END_OF_LANE_CODE

KILN_LANE_KERNEL(kiln::parquet::kernels, CheckPages)
KILN_LANE_KERNEL(kiln::parquet::kernels, SnappyPages)
KILN_LANE_KERNEL(kiln::parquet::kernels, Lz4Pages)
KILN_LANE_KERNEL(kiln::parquet::kernels, GzipPages)
KILN_LANE_KERNEL(kiln::parquet::kernels, ZstdPages)
KILN_LANE_KERNEL(kiln::parquet::kernels, DecodePages)
KILN_LANE_KERNEL(kiln::parquet::kernels, DecodeDeltaPages)
KILN_LANE_KERNEL(kiln::parquet::kernels, MeasurePages)
KILN_LANE_KERNEL(kiln::parquet::kernels, FinishSlots)
KILN_LANE_KERNEL(kiln::parquet::kernels, FindRows)
KILN_LANE_KERNEL(kiln::parquet::kernels, MeasureNests)
KILN_LANE_KERNEL(kiln::parquet::kernels, PackNests)
