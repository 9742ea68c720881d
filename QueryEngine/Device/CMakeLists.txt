include(KilnCudaImage)

kiln_layer(kiln_compute_device INTO kiln)
kiln_cuda_image(kiln_compute_device readBack ReadBack.cu)
add_subdirectory(Sort)
