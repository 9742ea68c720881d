kiln_layer(kiln_arrow INTO kiln USES kiln_nanoarrow)
