kiln_test(CsvTests kiln::kiln)
