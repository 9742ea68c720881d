kiln_layer(kiln_target INTO kiln USES kiln_llvm)
