if(KILN_BUILD_PYTHON AND KILN_INSTALL_DEPENDENCIES AND NOT KILN_SANITIZER)
  foreach(name Docs Hosts Install Wheel)
    string(TOLOWER ${name} module)
    add_test(NAME ${name}Tests COMMAND Python3::Interpreter -B -m unittest test_${module}
      WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
    set_tests_properties(${name}Tests PROPERTIES ENVIRONMENT KILN_BUILD=${PROJECT_BINARY_DIR})
  endforeach()
  set_property(TEST DocsTests APPEND PROPERTY ENVIRONMENT PYTHONPATH=${PROJECT_BINARY_DIR}/python)
endif()
