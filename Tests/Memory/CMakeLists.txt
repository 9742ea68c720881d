kiln_test(MemoryTests kiln_results)
