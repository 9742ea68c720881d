# Only a build with KILN_SANITIZER=address gives libFuzzer the coverage that guides it.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
foreach(name Bench/BenchCompare Console CtrlC Options Printable)
  list(APPEND sources ${PROJECT_SOURCE_DIR}/Tools/Cli/${name}.cpp)
endforeach()
add_executable(fuzz EXCLUDE_FROM_ALL ${sources})
target_compile_options(fuzz PRIVATE -O0 -fsanitize=fuzzer)
target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
target_link_libraries(fuzz PRIVATE kiln_results Boost::json Boost::program_options)

include(KilnEmbed)
add_custom_command(OUTPUT substrait.examples VERBATIM
  DEPENDS substrait_examples.py ${PROJECT_SOURCE_DIR}/Tests/Python/substrait_plans.py
  COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/substrait_examples.py substrait.examples)
kiln_embed(fuzz substraitExamples ${CMAKE_CURRENT_BINARY_DIR}/substrait.examples)

if(KILN_SANITIZER STREQUAL address)
  foreach(layer kiln_cudamgr kiln_import kiln_plan kiln_readers kiln_sql)
    target_compile_options(${layer} PRIVATE -fsanitize-coverage=inline-8bit-counters,pc-table,trace-cmp)
  endforeach()
endif()
