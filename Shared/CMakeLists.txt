kiln_layer(kiln_shared INTO kiln_device USES Boost::headers glog::glog Threads::Threads)
