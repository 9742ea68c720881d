kiln_test(StorageTests kiln::kiln)
