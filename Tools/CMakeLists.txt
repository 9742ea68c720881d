find_package(LibEdit REQUIRED)

# Reading and comparing results, for the command and for the SQL tests.
file(GLOB sources CONFIGURE_DEPENDS Results/*.cpp)
add_library(kiln_results STATIC ${sources})
target_include_directories(kiln_results PUBLIC ${PROJECT_SOURCE_DIR})
target_include_directories(kiln_results PRIVATE ${PROJECT_SOURCE_DIR}/include)
# The command links the library that is installed, and tests the variant that exports all.
set(isCommand $<IN_LIST:$<TARGET_PROPERTY:NAME>,kiln-cli$<SEMICOLON>kiln_bench_main>)
target_link_libraries(kiln_results INTERFACE $<IF:${isCommand},kiln,kiln::kiln> PRIVATE Boost::json)

# What the command shares with kiln::bench_main.
set(shared Cli/Console.cpp Cli/CtrlC.cpp Cli/Options.cpp Cli/Printable.cpp
  Harness/HarnessOptions.cpp)
list(TRANSFORM shared PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
add_library(kiln_options STATIC ${shared})
target_include_directories(kiln_options PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(kiln_options PUBLIC kiln_results PRIVATE Boost::program_options)

kiln_shared_library(kiln_bench_main)
add_library(kiln::bench_main ALIAS kiln_bench_main)
target_sources(kiln_bench_main PRIVATE Harness/BenchMain.cpp)
set_target_properties(kiln_bench_main PROPERTIES EXPORT_NAME bench_main CXX_VISIBILITY_PRESET hidden)
target_link_libraries(kiln_bench_main PUBLIC kiln_device PRIVATE kiln_options)
target_link_options(kiln_bench_main PRIVATE LINKER:--exclude-libs,ALL)

# Only a header, so that it goes with the user's own GoogleTest.
add_library(kiln_gtest INTERFACE)
add_library(kiln::gtest ALIAS kiln_gtest)
set_target_properties(kiln_gtest PROPERTIES EXPORT_NAME gtest)
target_include_directories(kiln_gtest INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/Harness/include>)
target_link_libraries(kiln_gtest INTERFACE $<BUILD_LOCAL_INTERFACE:kiln::device>
  $<INSTALL_INTERFACE:kiln_device> $<INSTALL_INTERFACE:GTest::gmock>)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS Cli/*.cpp)
list(REMOVE_ITEM sources ${shared})
add_executable(kiln-cli ${sources})
set_target_properties(kiln-cli PROPERTIES OUTPUT_NAME kiln)
set_source_files_properties(Cli/Main.cpp PROPERTIES
  COMPILE_DEFINITIONS KILN_VERSION="${PROJECT_VERSION}")
target_link_libraries(kiln-cli PRIVATE
  kiln_options Boost::json Boost::program_options LibEdit::LibEdit Threads::Threads)

include(KilnCudaImage)
kiln_cuda_image(kiln-cli selfTestKernels Cli/SelfTest/Kernels.cu)
