find_package(GTest CONFIG REQUIRED)

add_library(kiln_no_kernel_cache OBJECT NoKernelCache.cpp)
if(KILN_SANITIZER)
  target_sources(kiln_no_kernel_cache PRIVATE SanitizerDefaults.cpp)
endif()
link_libraries(kiln_no_kernel_cache)

# What `./dev quick` leaves out.
set(slow "^(CApi|Dask|Differential|Extension|Hosts|Install|S3|Web|Wheel)Tests$|^Stress|^PtxAssembles$|OnThreeDevices$")

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite ${suites})
  cmake_path(GET suite PARENT_PATH folder)
  add_subdirectory(${folder})
  # For the tests that are scripts.
  get_property(tests DIRECTORY ${folder} PROPERTY TESTS)
  set_property(TEST ${tests} DIRECTORY ${folder} APPEND PROPERTY ENVIRONMENT KILN_CACHE_DIR=off)
  list(FILTER tests INCLUDE REGEX "${slow}")
  set_property(TEST ${tests} DIRECTORY ${folder} PROPERTY LABELS slow)
endforeach()
