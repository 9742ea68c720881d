# The extension for DuckDB's Python module, which it takes DuckDB's symbols from when it is loaded.
# Python/kiln/duckdb/_build.py builds the same for another release.
set(folder ${PROJECT_BINARY_DIR}/python/kiln/duckdb)
file(GLOB_RECURSE shipped CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}
  *.cpp *.h ${PROJECT_SOURCE_DIR}/include/*.h)
file(REMOVE_RECURSE ${folder}/sources)
foreach(file ${shipped})
  cmake_path(GET file PARENT_PATH inside)
  file(MAKE_DIRECTORY ${folder}/sources/${inside})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${file} ${folder}/sources/${file} SYMBOLIC)
  if(SKBUILD)
    install(FILES ${PROJECT_SOURCE_DIR}/${file} DESTINATION duckdb/sources/${inside} COMPONENT python)
  endif()
endforeach()

file(STRINGS ${PROJECT_SOURCE_DIR}/ThirdParty/sources.txt pinned REGEX " duckdb-[0-9.]+$")
string(REGEX MATCH "duckdb-[0-9.]+$" release "${pinned}")
find_path(KILN_HOST_INCLUDE_DIR_${release} duckdb/main/client_context.hpp PATH_SUFFIXES src/${release}
  PATHS ${CMAKE_PREFIX_PATH} ENV CMAKE_PREFIX_PATH NO_DEFAULT_PATH)
if(NOT KILN_HOST_INCLUDE_DIR_${release})
  message(WARNING "The headers of ${release} were not found, so the package lacks its extension")
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(kiln-duckdb MODULE ${sources})
target_include_directories(kiln-duckdb PRIVATE ${PROJECT_SOURCE_DIR})
target_include_directories(kiln-duckdb SYSTEM PRIVATE ${KILN_HOST_INCLUDE_DIR_${release}})
# With its assertions, DuckDB's headers call what its released module lacks.
target_compile_definitions(kiln-duckdb PRIVATE NDEBUG)
# It runs on the system's C++ runtime, as the module does, and <iostream> would ask for a new one.
target_compile_definitions(kiln-duckdb PRIVATE _GLIBCXX_IOSTREAM)
target_compile_options(kiln-duckdb PRIVATE -O1)
target_link_libraries(kiln-duckdb PRIVATE kiln)
target_link_options(kiln-duckdb PRIVATE LINKER:-z,nodelete LINKER:--as-needed)
set_target_properties(kiln-duckdb PROPERTIES PREFIX "" OUTPUT_NAME for-${release}
  CXX_VISIBILITY_PRESET hidden INSTALL_RPATH $ORIGIN/../lib
  LIBRARY_OUTPUT_DIRECTORY ${folder})
if(SKBUILD)
  install(TARGETS kiln-duckdb LIBRARY DESTINATION duckdb COMPONENT python)
endif()
