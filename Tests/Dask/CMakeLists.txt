if(KILN_BUILD_PYTHON)
  add_test(NAME DaskTests
    COMMAND Python3::Interpreter -B -m unittest discover -s ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(DaskTests PROPERTIES ENVIRONMENT PYTHONPATH=${PROJECT_BINARY_DIR}/python)
endif()
