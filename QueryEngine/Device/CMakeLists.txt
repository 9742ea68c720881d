include(KilnCudaImage)

kiln_layer(kiln_compute_device INTO kiln)
kiln_cuda_image(kiln_compute_device readBack ReadBack.cu)
kiln_cuda_image(kiln_compute_device sortKernels Sort/Kernels.cu EVERY_GPU)
