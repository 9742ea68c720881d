# The GPU's sorting kernels are compiled now: to PTX that any supported GPU's driver can assemble,
# and from that to machine code for the common architectures, which loads at once.
include(KilnEmbed)

find_program(KILN_CLANG clang++ HINTS ${LLVM_TOOLS_BINARY_DIR} REQUIRED)
find_program(KILN_PTXAS ptxas PATHS /usr/local/cuda/bin REQUIRED)
find_program(KILN_FATBINARY fatbinary PATHS /usr/local/cuda/bin REQUIRED)

add_custom_command(OUTPUT Kernels.ptx DEPENDS Kernels.cu DEPFILE Kernels.d VERBATIM
  COMMAND ${KILN_CLANG} -x cuda --cuda-device-only --cuda-gpu-arch=sm_75 --cuda-feature=+ptx78
    -nocudainc -nocudalib -Wno-unknown-cuda-version -std=c++20 -O2 -Wall -Wextra
    -I${PROJECT_SOURCE_DIR} -I${PROJECT_SOURCE_DIR}/include -MD -MF Kernels.d
    -S ${CMAKE_CURRENT_SOURCE_DIR}/Kernels.cu -o Kernels.ptx)

set(cubins)
set(images)
foreach(architecture 75 80 90 100 120)
  set(cubin Kernels.${architecture}.cubin)
  add_custom_command(OUTPUT ${cubin} DEPENDS Kernels.ptx VERBATIM
    COMMAND ${KILN_PTXAS} -arch=sm_${architecture} Kernels.ptx -o ${cubin})
  list(APPEND cubins ${cubin})
  list(APPEND images --image3=kind=elf,sm=${architecture},file=${cubin})
endforeach()
add_custom_command(OUTPUT Kernels.fatbin DEPENDS ${cubins} VERBATIM
  COMMAND ${KILN_FATBINARY} -64 --compress-all --create=Kernels.fatbin ${images}
    --image3=kind=ptx,sm=75,file=Kernels.ptx)

add_library(kiln_sort_kernels OBJECT)
kiln_embed(kiln_sort_kernels sortKernelsFatbin ${CMAKE_CURRENT_BINARY_DIR}/Kernels.fatbin)
kiln_embed(kiln_sort_kernels sortKernelsPtx ${CMAKE_CURRENT_BINARY_DIR}/Kernels.ptx)
target_link_libraries(kiln PRIVATE kiln_sort_kernels)
