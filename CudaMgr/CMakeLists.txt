# Only the header is needed to build: the driver is loaded at run time.
find_path(KILN_CUDA_INCLUDE_DIR cuda.h REQUIRED
  HINTS ${CUDAToolkit_ROOT} ENV CUDA_PATH PATHS /usr/local/cuda
  PATH_SUFFIXES targets/x86_64-linux/include targets/sbsa-linux/include include)
add_library(kiln_cuda_header INTERFACE)
target_include_directories(kiln_cuda_header SYSTEM INTERFACE ${KILN_CUDA_INCLUDE_DIR})

kiln_layer(kiln_cudamgr INTO kiln_device USES kiln_cuda_header Boost::headers ${CMAKE_DL_LIBS})

include(KilnCudaImage)
kiln_cuda_image(kiln_cudamgr benchProbes Bench/Probes.cu)
kiln_embed(kiln_cudamgr stopHeaderSource ${PROJECT_SOURCE_DIR}/include/kiln/device/Stop.cuh)
