kiln_layer(kiln_bench INTO kiln)
