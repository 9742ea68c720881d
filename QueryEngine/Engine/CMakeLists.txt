kiln_layer(kiln_engine INTO kiln)
