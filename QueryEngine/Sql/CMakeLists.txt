# Only ADBC's header is needed: DuckDB is its own driver, and is loaded at run time.
find_path(ADBC_INCLUDE_DIR arrow-adbc/adbc.h REQUIRED)
find_package(ZLIB REQUIRED)
if(NOT TARGET zstd::libzstd_shared)  # LLVM may have found it.
  find_package(zstd CONFIG REQUIRED)
endif()
kiln_layer(kiln_sql INTO kiln
  USES Boost::json ZLIB::ZLIB zstd::libzstd_shared ${CMAKE_DL_LIBS})
target_include_directories(kiln_sql SYSTEM PRIVATE ${ADBC_INCLUDE_DIR})
