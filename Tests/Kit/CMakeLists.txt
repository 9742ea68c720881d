# Programs as a user of the kit writes them, which Tests/Cli/test_kit.py runs.
add_executable(KitBenchmarks Benchmarks.cpp)
target_link_libraries(KitBenchmarks PRIVATE kiln::bench_main)

add_executable(KitFailures Failures.cpp)
target_link_libraries(KitFailures PRIVATE kiln_test_kernels kiln::gtest GTest::gmock_main)

add_executable(KitFaults Faults.cpp)
target_link_libraries(KitFaults PRIVATE kiln_stand_in_driver kiln::gtest GTest::gmock_main)

foreach(program KitBenchmarks KitFailures KitFaults)
  target_compile_options(${program} PRIVATE -O0)
endforeach()
