kiln_test(SessionTests kiln_results)
