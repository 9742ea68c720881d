include(KilnCudaImage)

add_library(kiln_test_kernels OBJECT)
kiln_cuda_image(kiln_test_kernels testKernels Kernels.cu)

# The engine's adapters are linked as objects, which shows that none of this needs LLVM.
kiln_test(DeviceTests kiln::device kiln_test_kernels kiln_compute_device
  kiln_arrow kiln_nanoarrow ${CMAKE_DL_LIBS})

# Once more on the stand-in driver, but for the suites in which a GPU must run a kernel.
add_dependencies(DeviceTests kiln_stand_in_driver)
add_test(NAME DeviceTestsOnStandIn COMMAND DeviceTests --gtest_filter=-*Running*:*/Cpu)
set_tests_properties(DeviceTestsOnStandIn PROPERTIES
  ENVIRONMENT KILN_CUDA_DRIVER=$<TARGET_FILE:kiln_stand_in_driver>)
