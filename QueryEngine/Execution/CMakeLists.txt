include(KilnCudaImage)

find_path(NVTX_INCLUDE_DIR nvtx3/nvToolsExt.h PATH_SUFFIXES targets/x86_64-linux/include REQUIRED)
kiln_layer(kiln_execution INTO kiln USES ${CMAKE_DL_LIBS})
kiln_cuda_image(kiln_execution resultKernels Results/ResultKernels.cu)
target_include_directories(kiln_execution SYSTEM PRIVATE ${NVTX_INCLUDE_DIR})
