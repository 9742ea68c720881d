# A shared library, also known as kiln::<alias>, that exports Kiln's symbols only.
function(kiln_library name alias)
  add_library(${name} SHARED)
  add_library(kiln::${alias} ALIAS ${name})
  set_target_properties(${name} PROPERTIES EXPORT_NAME ${alias} LINKER_LANGUAGE CXX)
  target_include_directories(${name} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  # Its threads and handlers outlive its objects, so it must stay loaded.
  target_link_options(${name} PRIVATE LINKER:-z,nodelete
    LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/Exports.map LINKER:--gc-sections)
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
  target_link_libraries(${name} PRIVATE ${ARGN} GTest::gmock_main)
  add_test(NAME ${name} COMMAND ${name})
endfunction()
