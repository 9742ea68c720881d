# Only the headers are needed to build: the driver and CUPTI are loaded at run time.
find_path(KILN_CUDA_INCLUDE_DIR cuda.h REQUIRED
  HINTS ${CUDAToolkit_ROOT} ENV CUDA_PATH PATHS /usr/local/cuda
  PATH_SUFFIXES targets/x86_64-linux/include targets/sbsa-linux/include include)
find_path(KILN_CUPTI_INCLUDE_DIR cupti_range_profiler.h REQUIRED
  HINTS ${KILN_CUDA_INCLUDE_DIR} ${KILN_CUDA_INCLUDE_DIR}/../extras/CUPTI/include
  PATH_SUFFIXES lib/python3.12/site-packages/nvidia/cu13/include)
add_library(kiln_cuda_header INTERFACE)
target_include_directories(kiln_cuda_header SYSTEM INTERFACE
  ${KILN_CUDA_INCLUDE_DIR} ${KILN_CUPTI_INCLUDE_DIR})

kiln_layer(kiln_cudamgr INTO kiln_device USES kiln_cuda_header Boost::headers ${CMAKE_DL_LIBS})

include(KilnCudaImage)
kiln_cuda_image(kiln_cudamgr benchProbes Bench/Probes.cu)
kiln_embed(kiln_cudamgr stopHeaderSource ${PROJECT_SOURCE_DIR}/include/kiln/device/Stop.cuh)
