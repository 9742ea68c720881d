include(KilnCudaImage)

find_package(ICU REQUIRED COMPONENTS uc i18n)
find_package(ZLIB REQUIRED)
if(NOT TARGET zstd::libzstd_shared)  # LLVM may have found it.
  find_package(zstd CONFIG REQUIRED)
endif()
find_library(KILN_LZ4_LIBRARY lz4 REQUIRED)
kiln_layer(kiln_readers INTO kiln
  USES kiln_nanoarrow_ipc ICU::uc ICU::i18n ZLIB::ZLIB zstd::libzstd_shared ${KILN_LZ4_LIBRARY})
kiln_cuda_image(kiln_readers parquetKernels Parquet/OnDevice/Kernels.cu EVERY_GPU)
