kiln_test(BackendTests kiln::kiln)
