cmake_minimum_required(VERSION 3.29)
project(Kiln VERSION 0.1.0 LANGUAGES C CXX)

option(KILN_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_BUILD_RPATH $ORIGIN/../lib)  # A bundle has every library there.
list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake ${PROJECT_SOURCE_DIR}/ThirdParty)
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers)

find_package(Threads REQUIRED)
find_package(Boost CONFIG REQUIRED COMPONENTS json program_options)
find_package(glog CONFIG REQUIRED)
find_package(LLVM CONFIG REQUIRED)
include(KilnTargets)

# kiln::device needs no LLVM; kiln::kiln is the query engine on top of it.
kiln_library(kiln_device device)
kiln_library(kiln kiln)
target_link_libraries(kiln PUBLIC kiln_device)

add_subdirectory(Shared)
add_subdirectory(CudaMgr)
add_subdirectory(QueryEngine)
add_subdirectory(Tools)
if(KILN_BUILD_TESTS)
  enable_testing()
  add_subdirectory(Tests)
  add_subdirectory(Examples)
endif()

if(PROJECT_IS_TOP_LEVEL)
  set(lint python3 ${PROJECT_SOURCE_DIR}/Tools/Dev/lint.py)
  add_custom_target(format COMMAND ${lint} --format USES_TERMINAL)
  add_custom_target(lint COMMAND ${lint} --build ${PROJECT_BINARY_DIR} USES_TERMINAL)
endif()
