kiln_test(BenchTests kiln::device kiln_test_kernels)
