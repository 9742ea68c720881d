kiln_test(ThreadTests kiln::kiln)
