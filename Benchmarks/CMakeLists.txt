add_executable(EmbeddingBench Embedding.cpp)
target_include_directories(EmbeddingBench PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(EmbeddingBench PRIVATE kiln::kiln)
add_custom_command(OUTPUT Aggregates.bc DEPENDS Aggregates.c VERBATIM
  COMMAND ${KILN_CLANG} -x c -O2 -emit-llvm -c ${CMAKE_CURRENT_SOURCE_DIR}/Aggregates.c
    -o Aggregates.bc)
kiln_embed(EmbeddingBench aggregatesBitcode ${CMAKE_CURRENT_BINARY_DIR}/Aggregates.bc)
