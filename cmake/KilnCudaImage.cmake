include(KilnEmbed)

find_program(KILN_CLANG clang++ HINTS ${LLVM_TOOLS_BINARY_DIR} REQUIRED)
find_program(KILN_PTXAS ptxas PATHS /usr/local/cuda/bin REQUIRED)
find_program(KILN_FATBINARY fatbinary PATHS /usr/local/cuda/bin REQUIRED)

# Compiles a CUDA source that uses none of the toolkit's headers, and gives a target of the current
# folder `std::string_view kiln::<name>Ptx()` and `kiln::<name>Fatbin()`. The fatbin holds that PTX,
# for any GPU, and machine code for sm_80 and sm_90. With EVERY_GPU, which suits kernels that take
# long to assemble, it is compressed and has machine code for all that Kiln supports.
function(kiln_cuda_image target name source)
  cmake_path(ABSOLUTE_PATH source)
  set(architectures 80 90)
  set(compress --compress=false)
  set(ptx 74)
  if(EVERY_GPU IN_LIST ARGN)
    set(architectures 75 80 90 100 120)
    set(compress --compress-all)
    set(ptx 78)
  endif()
  add_custom_command(OUTPUT ${name}.ptx DEPENDS ${source} DEPFILE ${name}.d VERBATIM
    COMMAND ${KILN_CLANG} -x cuda --cuda-device-only --cuda-gpu-arch=sm_75 --cuda-feature=+ptx${ptx}
      -nocudainc -nocudalib -Wno-unknown-cuda-version -std=c++20 -O2 -Wall -Wextra
      -I${PROJECT_SOURCE_DIR} -I${PROJECT_SOURCE_DIR}/include -MD -MF ${name}.d
      -S ${source} -o ${name}.ptx)
  set(cubins)
  set(images)
  foreach(architecture ${architectures})
    set(cubin ${name}.${architecture}.cubin)
    add_custom_command(OUTPUT ${cubin} DEPENDS ${name}.ptx VERBATIM
      COMMAND ${KILN_PTXAS} -arch=sm_${architecture} ${name}.ptx -o ${cubin})
    list(APPEND cubins ${cubin})
    list(APPEND images --image3=kind=elf,sm=${architecture},file=${cubin})
  endforeach()
  add_custom_command(OUTPUT ${name}.fatbin DEPENDS ${cubins} VERBATIM
    COMMAND ${KILN_FATBINARY} -64 ${compress} --create=${name}.fatbin ${images}
      --image3=kind=ptx,sm=75,file=${name}.ptx)
  kiln_embed(${target} ${name}Ptx ${CMAKE_CURRENT_BINARY_DIR}/${name}.ptx)
  kiln_embed(${target} ${name}Fatbin ${CMAKE_CURRENT_BINARY_DIR}/${name}.fatbin)
endfunction()
