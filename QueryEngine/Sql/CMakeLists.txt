kiln_layer(kiln_sql INTO kiln USES Boost::json kiln_nanoarrow_ipc)
