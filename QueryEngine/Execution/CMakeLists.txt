find_path(NVTX_INCLUDE_DIR nvtx3/nvToolsExt.h PATH_SUFFIXES targets/x86_64-linux/include REQUIRED)
kiln_layer(kiln_execution INTO kiln USES ${CMAKE_DL_LIBS})
target_include_directories(kiln_execution SYSTEM PRIVATE ${NVTX_INCLUDE_DIR})
