function(kiln_shared_library name)
  add_library(${name} SHARED)
  set_target_properties(${name} PROPERTIES LINKER_LANGUAGE CXX BUILD_RPATH "$ORIGIN;$ORIGIN/kiln")
  target_include_directories(${name} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  # Its threads and handlers outlive its objects, so it must stay loaded. The disk cache tells
  # builds apart by their ids.
  target_link_options(${name} PRIVATE LINKER:-z,nodelete LINKER:--gc-sections LINKER:--build-id=sha1)
endfunction()

# A library that is installed as kiln::<alias>. In a build with tests, that name is its variant
# which exports all of Kiln's symbols: see KilnExports.cmake.
function(kiln_library name alias)
  kiln_shared_library(${name})
  set_target_properties(${name} PROPERTIES EXPORT_NAME ${alias})
  target_link_libraries(${name} PUBLIC ${ARGN})
  if(NOT KILN_BUILD_TESTS)
    add_library(kiln::${alias} ALIAS ${name})
    return()
  endif()

  set(internal ${name}_internal)
  set(folder ${PROJECT_BINARY_DIR}/internal)
  kiln_shared_library(${internal})
  add_library(kiln::${alias} ALIAS ${internal})
  set_target_properties(${internal} PROPERTIES OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY ${folder})
  target_link_options(${internal} INTERFACE LINKER:-rpath,${folder}
    PRIVATE LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/InternalExports.map)
  list(TRANSFORM ARGN APPEND _internal OUTPUT_VARIABLE needed)
  target_link_libraries(${internal} PUBLIC ${needed})
endfunction()

# Compiles every source under the current folder as one layer of the library INTO.
function(kiln_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" INTO USES)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  if(NOT sources)
    return()
  endif()
  add_library(${name} OBJECT ${sources})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(${name} PRIVATE ${arg_USES})
  target_link_libraries(${arg_INTO} PRIVATE ${name})
endfunction()

# One GoogleTest program from every source under the current folder.
function(kiln_test name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  add_executable(${name} ${sources})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_compile_options(${name} PRIVATE -O0)  # Tests take longer to optimise than to run.
  target_link_libraries(${name} PRIVATE ${ARGN} kiln::gtest GTest::gmock_main)
  add_test(NAME ${name} COMMAND ${name})
endfunction()
