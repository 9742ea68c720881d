include(KilnEmbed)

kiln_test(EmbeddingTests kiln::kiln Boost::headers)
add_custom_command(OUTPUT Functions.bc VERBATIM
  DEPENDS Functions.c ${PROJECT_SOURCE_DIR}/include/kiln/UserCall.h
  COMMAND ${KILN_CLANG} -x c -O2 -g -emit-llvm -c ${CMAKE_CURRENT_SOURCE_DIR}/Functions.c
    -I${PROJECT_SOURCE_DIR}/include -o Functions.bc)
kiln_embed(EmbeddingTests functionsBitcode ${CMAKE_CURRENT_BINARY_DIR}/Functions.bc)
