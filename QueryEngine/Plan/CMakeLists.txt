kiln_layer(kiln_plan INTO kiln USES Boost::json)
