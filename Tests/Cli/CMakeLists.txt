add_test(NAME CliTests
  COMMAND Python3::Interpreter -B -m unittest discover -s ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(CliTests PROPERTIES ENVIRONMENT KILN=$<TARGET_FILE:kiln-cli>)
