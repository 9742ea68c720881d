kiln_test(ValuesTests kiln::kiln)
target_compile_definitions(ValuesTests PRIVATE KILN_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
