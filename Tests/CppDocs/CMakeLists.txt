set(pages embedding.md user-code.md plan-json.md)
list(TRANSFORM pages PREPEND ${PROJECT_SOURCE_DIR}/docs/)
add_custom_command(OUTPUT Snippets.cpp DEPENDS join_snippets.py ${pages} VERBATIM
  COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/join_snippets.py Snippets.cpp ${pages})

add_executable(CppDocsTests ${CMAKE_CURRENT_BINARY_DIR}/Snippets.cpp)
target_include_directories(CppDocsTests PRIVATE ${PROJECT_SOURCE_DIR}/Examples)
target_compile_options(CppDocsTests PRIVATE -O0)
target_link_libraries(CppDocsTests PRIVATE kiln)
add_test(NAME CppDocsTests COMMAND CppDocsTests)
