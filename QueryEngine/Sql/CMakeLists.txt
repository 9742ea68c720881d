# Only ADBC's header is needed: DuckDB is its own driver, and is loaded at run time.
find_path(ADBC_INCLUDE_DIR arrow-adbc/adbc.h REQUIRED)
find_package(ZLIB REQUIRED)
kiln_layer(kiln_sql INTO kiln USES Boost::json ZLIB::ZLIB ${CMAKE_DL_LIBS})
target_include_directories(kiln_sql SYSTEM PRIVATE ${ADBC_INCLUDE_DIR})
