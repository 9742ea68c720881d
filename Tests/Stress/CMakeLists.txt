file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(stress ${sources})
target_compile_options(stress PRIVATE -O0)
target_link_libraries(stress PRIVATE kiln_results Boost::program_options)

# Small runs, which check answers and no times.
add_test(NAME StressCancel COMMAND stress cancel --scale 0.05)
add_test(NAME StressLimits COMMAND stress limits --scale 0.25)
add_test(NAME StressLongOr COMMAND stress limits --scale 0.51 --only OR)
add_test(NAME StressRows COMMAND stress rows --scale 0.002)
add_test(NAME StressSoak COMMAND stress soak --scale 0.05)
