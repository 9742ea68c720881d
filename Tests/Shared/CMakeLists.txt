kiln_test(SharedTests kiln::device)
