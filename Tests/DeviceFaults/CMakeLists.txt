kiln_test(DeviceFaultTests kiln::device kiln_stand_in_driver kiln_test_kernels kiln_compute_device
  kiln_arrow kiln_nanoarrow ${CMAKE_DL_LIBS})
