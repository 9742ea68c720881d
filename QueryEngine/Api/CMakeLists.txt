kiln_layer(kiln_api INTO kiln)
