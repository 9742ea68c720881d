if(KILN_BUILD_PYTHON AND TARGET kiln_httpfs)
  foreach(name Web S3 Decoders)
    string(TOLOWER ${name} module)
    add_test(NAME ${name}Tests COMMAND Python3::Interpreter -B -m unittest test_${module}
      WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
    set_tests_properties(${name}Tests PROPERTIES
      ENVIRONMENT "PYTHONPATH=${PROJECT_BINARY_DIR}/python;KILN=$<TARGET_FILE:kiln-cli>")
  endforeach()
endif()
