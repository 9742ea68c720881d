include(KilnEmbed)

find_program(KILN_CLANG clang++ HINTS ${LLVM_TOOLS_BINARY_DIR} REQUIRED)
find_program(KILN_PTXAS ptxas PATHS /usr/local/cuda/bin REQUIRED)
find_program(KILN_FATBINARY fatbinary PATHS /usr/local/cuda/bin REQUIRED)

# Compiles a CUDA source that uses none of the toolkit's headers, and gives a target of the current
# folder `std::string_view kiln::<name>Ptx()` and `kiln::<name>Fatbin()`. The fatbin holds that PTX,
# for any GPU, and machine code for sm_80 and sm_90.
function(kiln_cuda_image target name source)
  cmake_path(ABSOLUTE_PATH source)
  add_custom_command(OUTPUT ${name}.ptx DEPENDS ${source} DEPFILE ${name}.d VERBATIM
    COMMAND ${KILN_CLANG} -x cuda --cuda-device-only --cuda-gpu-arch=sm_75 --cuda-feature=+ptx74
      -nocudainc -nocudalib -Wno-unknown-cuda-version -std=c++20 -O2 -Wall -Wextra
      -I${PROJECT_SOURCE_DIR}/include -MD -MF ${name}.d -S ${source} -o ${name}.ptx)
  add_custom_command(OUTPUT ${name}.fatbin DEPENDS ${name}.ptx VERBATIM
    BYPRODUCTS ${name}.80.cubin ${name}.90.cubin
    COMMAND ${KILN_PTXAS} -arch=sm_80 ${name}.ptx -o ${name}.80.cubin
    COMMAND ${KILN_PTXAS} -arch=sm_90 ${name}.ptx -o ${name}.90.cubin
    COMMAND ${KILN_FATBINARY} -64 --compress=false --create=${name}.fatbin
      --image3=kind=elf,sm=80,file=${name}.80.cubin --image3=kind=elf,sm=90,file=${name}.90.cubin
      --image3=kind=ptx,sm=75,file=${name}.ptx)
  kiln_embed(${target} ${name}Ptx ${CMAKE_CURRENT_BINARY_DIR}/${name}.ptx)
  kiln_embed(${target} ${name}Fatbin ${CMAKE_CURRENT_BINARY_DIR}/${name}.fatbin)
endfunction()
