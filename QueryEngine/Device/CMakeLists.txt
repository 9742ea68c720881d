kiln_layer(kiln_compute_device INTO kiln)
add_subdirectory(Sort)
