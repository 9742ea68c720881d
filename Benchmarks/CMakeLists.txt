add_executable(EmbeddingBench Embedding.cpp)
target_include_directories(EmbeddingBench PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(EmbeddingBench PRIVATE kiln::kiln)
