file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(SqlTests ${sources})
target_compile_options(SqlTests PRIVATE -O0)
target_link_libraries(SqlTests PRIVATE kiln_results GTest::gtest)
add_test(NAME SqlTests COMMAND SqlTests --force=tuned_code ${PROJECT_SOURCE_DIR}/Tests/Sql)
add_test(NAME SqlTestsWithQuickCode
  COMMAND SqlTests --force=quick_code --gtest_filter=Cpu.* ${PROJECT_SOURCE_DIR}/Tests/Sql)
add_test(NAME SqlTestsOnThreeDevices
  COMMAND SqlTests --devices=3 ${PROJECT_SOURCE_DIR}/Tests/Sql/Split)

add_test(NAME PtxAssembles
  COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/assemble_ptx.py
          $<TARGET_FILE:SqlTests> ${PROJECT_SOURCE_DIR}/Tests/Sql ${CMAKE_CURRENT_BINARY_DIR})
set_tests_properties(PtxAssembles PROPERTIES SKIP_RETURN_CODE 77 RUN_SERIAL ON)
