cmake_minimum_required(VERSION 3.25)
project(Scale CXX CUDA)
set(CMAKE_CUDA_STANDARD 20)
find_package(GTest REQUIRED)
find_package(Kiln 0.1 REQUIRED)

add_executable(scale_bench ScaleBench.cu)
target_link_libraries(scale_bench PRIVATE kiln::bench_main)

add_executable(scale_test ScaleTest.cu)
target_link_libraries(scale_test PRIVATE kiln::gtest GTest::gtest_main)
