find_package(LibEdit REQUIRED)

# Reading and comparing results, for the command and for the SQL tests.
file(GLOB sources CONFIGURE_DEPENDS Results/*.cpp)
add_library(kiln_results STATIC ${sources})
target_include_directories(kiln_results PUBLIC ${PROJECT_SOURCE_DIR})
target_include_directories(kiln_results PRIVATE ${PROJECT_SOURCE_DIR}/include)
# The command links the library that is installed, and tests the variant that exports all.
set(isCommand $<STREQUAL:$<TARGET_PROPERTY:NAME>,kiln-cli>)
target_link_libraries(kiln_results INTERFACE $<IF:${isCommand},kiln,kiln::kiln> PRIVATE Boost::json)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS Cli/*.cpp)
add_executable(kiln-cli ${sources})
set_target_properties(kiln-cli PROPERTIES OUTPUT_NAME kiln)
set_source_files_properties(Cli/Main.cpp PROPERTIES
  COMPILE_DEFINITIONS KILN_VERSION="${PROJECT_VERSION}")
target_link_libraries(kiln-cli PRIVATE
  kiln_results Boost::json Boost::program_options LibEdit::LibEdit Threads::Threads)

include(KilnCudaImage)
kiln_cuda_image(kiln-cli selfTestKernels Cli/SelfTest/Kernels.cu)
