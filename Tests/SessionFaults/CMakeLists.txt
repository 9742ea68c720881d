kiln_test(SessionFaultTests kiln_results kiln_stand_in_driver ${CMAKE_DL_LIBS})
