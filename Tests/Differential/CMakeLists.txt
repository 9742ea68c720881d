add_library(kiln_differential STATIC
  Campaign.cpp Case.cpp Expressions.cpp Grammar.cpp Judge.cpp Queries.cpp Shrink.cpp Tables.cpp)
target_link_libraries(kiln_differential PUBLIC kiln_results)

add_executable(differential Main.cpp)
target_link_libraries(differential PRIVATE kiln_differential Boost::program_options)

add_executable(DifferentialTests DifferentialTest.cpp)
target_link_libraries(DifferentialTests PRIVATE kiln_differential GTest::gmock_main)
add_test(NAME DifferentialTests COMMAND DifferentialTests)

set_property(TARGET kiln_differential differential DifferentialTests
  APPEND PROPERTY COMPILE_OPTIONS -O0)
