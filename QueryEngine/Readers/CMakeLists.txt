find_package(ZLIB REQUIRED)
if(NOT TARGET zstd::libzstd_shared)  # LLVM may have found it.
  find_package(zstd CONFIG REQUIRED)
endif()
kiln_layer(kiln_readers INTO kiln USES ZLIB::ZLIB zstd::libzstd_shared)
