# The sources here are not linked as code: they become bitcode for each target, embedded in the
# library, from which a kernel takes the functions that it calls.
include(KilnEmbed)

# Bitcode must not be newer than the LLVM that reads it, so the tools come from that LLVM.
find_program(KILN_CLANG clang++ HINTS ${LLVM_TOOLS_BINARY_DIR} REQUIRED)
find_program(KILN_LLVM_LINK llvm-link HINTS ${LLVM_TOOLS_BINARY_DIR} REQUIRED)
find_program(KILN_OPT opt HINTS ${LLVM_TOOLS_BINARY_DIR} REQUIRED)
find_file(KILN_LIBDEVICE libdevice.10.bc PATH_SUFFIXES nvvm/libdevice
  PATHS ${CMAKE_PREFIX_PATH} ENV CMAKE_PREFIX_PATH ENV CUDA_PATH /usr/local/cuda REQUIRED)

# Short loops of a fixed length must unroll, or what they index goes to a GPU's local memory.
# Unrolling any other loop would only slow each kernel's compile.
set(unrolling -unroll-runtime=false -unroll-allow-partial=false)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
set(flags -std=c++20 -O2 -ffreestanding -fno-exceptions -fno-rtti -fno-threadsafe-statics
  -fno-asynchronous-unwind-tables -fno-math-errno -ffp-contract=off
  -fno-vectorize -fno-slp-vectorize -Wall -Wextra)
foreach(option ${unrolling})
  list(APPEND flags -mllvm ${option})
endforeach()
if(CMAKE_COMPILE_WARNING_AS_ERROR)
  list(APPEND flags -Werror)
endif()

# Compiles every source with the flags that follow, and links them into `output`.
function(kiln_bitcode output)
  set(parts)
  foreach(source ${sources})
    cmake_path(GET source STEM stem)
    set(part ${stem}.${output})
    add_custom_command(OUTPUT ${part} DEPENDS ${source} DEPFILE ${part}.d VERBATIM
      COMMAND ${KILN_CLANG} ${flags} ${ARGN} -I${PROJECT_SOURCE_DIR} -MD -MF ${part}.d
        -emit-llvm -c ${source} -o ${part})
    list(APPEND parts ${part})
  endforeach()
  add_custom_command(OUTPUT ${output} DEPENDS ${parts} VERBATIM
    COMMAND ${KILN_LLVM_LINK} ${parts} -o ${output})
endfunction()

kiln_bitcode(host.bc -fPIC -fno-stack-protector)
kiln_bitcode(nvptx.bc --target=nvptx64-nvidia-cuda -march=sm_75 -nogpulib)

# Only the parts of NVIDIA's maths library that the runtime calls are kept.
add_custom_command(OUTPUT cuda.bc DEPENDS nvptx.bc ${KILN_LIBDEVICE} VERBATIM
  COMMAND ${KILN_LLVM_LINK} --only-needed --internalize --suppress-warnings nvptx.bc
    ${KILN_LIBDEVICE} -o cuda.linked.bc
  COMMAND ${KILN_OPT} -mcpu=sm_75 -O2 ${unrolling} -vectorize-loops=false
    -vectorize-slp=false cuda.linked.bc -o cuda.bc)

add_library(kiln_intrinsics OBJECT)
kiln_embed(kiln_intrinsics hostRuntimeBitcode ${CMAKE_CURRENT_BINARY_DIR}/host.bc)
kiln_embed(kiln_intrinsics cudaRuntimeBitcode ${CMAKE_CURRENT_BINARY_DIR}/cuda.bc)
target_link_libraries(kiln PRIVATE kiln_intrinsics)

# Never built: it lists the sources in compile_commands.json, for linters and editors.
add_library(kiln_intrinsics_sources OBJECT EXCLUDE_FROM_ALL ${sources})
target_include_directories(kiln_intrinsics_sources PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_options(kiln_intrinsics_sources PRIVATE -ffreestanding)
