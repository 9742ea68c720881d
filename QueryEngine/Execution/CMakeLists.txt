kiln_layer(kiln_execution INTO kiln)
