# libkiln loads this library when a statement first needs a remote file.
find_library(KILN_DUCKDB_LIBRARY duckdb REQUIRED)
cmake_path(GET KILN_DUCKDB_LIBRARY PARENT_PATH libraries)
file(GLOB extension ${libraries}/../duckdb/extensions/v1.5.1/*/httpfs.duckdb_extension)
find_path(KILN_DUCKDB_CPP_INCLUDE_DIR duckdb/common/http_util.hpp PATH_SUFFIXES src/duckdb-own
  PATHS ${CMAKE_PREFIX_PATH} ENV CMAKE_PREFIX_PATH NO_DEFAULT_PATH)
if(NOT extension OR NOT KILN_DUCKDB_CPP_INCLUDE_DIR)
  message(WARNING "DuckDB 1.5.1's httpfs or headers were not found, so Kiln reads no remote files")
  return()
endif()

add_library(kiln_httpfs MODULE CheckedHttp.cpp Httpfs.cpp)
target_include_directories(kiln_httpfs PRIVATE ${PROJECT_SOURCE_DIR})
target_include_directories(kiln_httpfs SYSTEM PRIVATE ${KILN_DUCKDB_CPP_INCLUDE_DIR})
target_compile_definitions(kiln_httpfs PRIVATE NDEBUG)  # As DuckDB was built.
target_compile_options(kiln_httpfs PRIVATE -O1 -fno-sanitize=all)
cmake_path(NORMAL_PATH extension)
cmake_path(GET extension PARENT_PATH folder)
target_link_libraries(kiln_httpfs PRIVATE ${KILN_DUCKDB_LIBRARY} ${extension} ${CMAKE_DL_LIBS})
target_link_options(kiln_httpfs PRIVATE LINKER:-z,nodelete)
set_target_properties(kiln_httpfs PROPERTIES CXX_VISIBILITY_PRESET hidden
  BUILD_RPATH "$ORIGIN/kiln;${folder}" INSTALL_RPATH $ORIGIN/kiln)
install(TARGETS kiln_httpfs LIBRARY DESTINATION lib COMPONENT libraries)
add_dependencies(kiln kiln_httpfs)
if(TARGET kiln_internal)
  add_dependencies(kiln_internal kiln_httpfs)
endif()
