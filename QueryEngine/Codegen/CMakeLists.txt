kiln_layer(kiln_codegen INTO kiln)
