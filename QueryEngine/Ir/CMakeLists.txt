kiln_layer(kiln_ir INTO kiln USES kiln_llvm)
