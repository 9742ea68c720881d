kiln_layer(kiln_import INTO kiln USES Boost::json)
