kiln_layer(kiln_toolkit INTO kiln)
