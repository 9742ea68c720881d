kiln_layer(kiln_kernels INTO kiln)
