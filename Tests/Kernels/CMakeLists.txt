kiln_test(KernelsTests kiln::kiln)
