kiln_layer(kiln_split INTO kiln USES Boost::json)
