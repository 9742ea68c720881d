kiln_layer(kiln_cudamgr INTO kiln_device USES ${CMAKE_DL_LIBS})
