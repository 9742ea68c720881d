kiln_layer(kiln_optimizer INTO kiln)
