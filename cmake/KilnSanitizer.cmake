# KILN_SANITIZER instruments all of Kiln's code, though not the LLVM and DuckDB that it links. Use
# it in a build folder of its own, as the presets "thread" and "address" do.
set(KILN_SANITIZER "" CACHE STRING "Empty, thread, or address (which includes undefined)")
if(NOT KILN_SANITIZER)
  return()
elseif(KILN_SANITIZER STREQUAL thread)
  set(checks -fsanitize=thread)
elseif(KILN_SANITIZER STREQUAL address)
  # Generated kernels lack the signature that the check of function types reads.
  set(checks -fsanitize=address,undefined -fno-sanitize=function,vptr -fno-sanitize-recover=all)
else()
  message(FATAL_ERROR "KILN_SANITIZER must be thread or address, not ${KILN_SANITIZER}")
endif()
add_compile_options(${checks} -fno-omit-frame-pointer -pthread)
add_link_options(${checks})
