kiln_test(ResultsTests kiln_results)
