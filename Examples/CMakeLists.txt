include(KilnCudaImage)

# Each NAME.cpp or NAME.c is a program, ExampleNAME, and a test. One named Device* links without LLVM. The
# kernels of a NAME.cu are embedded as kiln::exampleNAMEPtx() and kiln::exampleNAMEFatbin().
file(GLOB sources CONFIGURE_DEPENDS *.cpp *.c)
foreach(source ${sources})
  cmake_path(GET source STEM name)
  add_executable(Example${name} ${source})
  if(name MATCHES "^Device")
    target_link_libraries(Example${name} PRIVATE kiln_device)
  else()
    target_link_libraries(Example${name} PRIVATE kiln)
  endif()
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${name}.cu)
    kiln_cuda_image(Example${name} example${name} ${name}.cu)
  endif()
  add_test(NAME Example${name} COMMAND Example${name})
  set_tests_properties(Example${name} PROPERTIES ENVIRONMENT KILN_CACHE_DIR=off)
endforeach()

if(KILN_BUILD_PYTHON)
  add_test(NAME ExampleTour COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/tour.py)
  set_tests_properties(ExampleTour PROPERTIES
    ENVIRONMENT "KILN_CACHE_DIR=off;PYTHONPATH=${PROJECT_BINARY_DIR}/python")
endif()
