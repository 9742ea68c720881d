# Only the header is needed: the library is loaded when SQL is first used.
find_path(DUCKDB_INCLUDE_DIR duckdb.h PATH_SUFFIXES src
  PATHS ${CMAKE_PREFIX_PATH} ENV CMAKE_PREFIX_PATH REQUIRED)
kiln_layer(kiln_duckdb INTO kiln USES kiln_nanoarrow ${CMAKE_DL_LIBS})
target_include_directories(kiln_duckdb SYSTEM PRIVATE ${DUCKDB_INCLUDE_DIR})
