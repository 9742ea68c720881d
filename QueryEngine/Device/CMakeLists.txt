kiln_layer(kiln_device INTO kiln)
