kiln_layer(kiln_storage INTO kiln)
