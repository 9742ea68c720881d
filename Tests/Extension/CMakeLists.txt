if(TARGET kiln-duckdb AND KILN_INSTALL_DEPENDENCIES)
  add_test(NAME ExtensionTests COMMAND Python3::Interpreter host.py -B -m unittest
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(ExtensionTests PROPERTIES ENVIRONMENT PYTHONPATH=${PROJECT_BINARY_DIR}/python)
endif()
