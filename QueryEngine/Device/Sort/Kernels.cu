// One module, so that it is loaded once.

#include "QueryEngine/Device/Sort/MergeKernels.cuh"
#include "QueryEngine/Device/Sort/RadixKernels.cuh"
