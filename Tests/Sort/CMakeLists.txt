kiln_test(SortTests kiln::kiln)
target_compile_options(SortTests PRIVATE -O1)  # The reference sorts millions of rows.
