kiln_test(ValuesTests kiln::kiln)
