include(KilnEmbed)

kiln_test(EmbeddingTests kiln::kiln Boost::headers)
add_custom_command(OUTPUT Functions.bc DEPENDS Functions.c VERBATIM
  COMMAND ${KILN_CLANG} -x c -O2 -g -emit-llvm -c ${CMAKE_CURRENT_SOURCE_DIR}/Functions.c
    -o Functions.bc)
kiln_embed(EmbeddingTests functionsBitcode ${CMAKE_CURRENT_BINARY_DIR}/Functions.bc)
