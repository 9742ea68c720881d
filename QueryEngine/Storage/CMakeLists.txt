include(KilnCudaImage)

kiln_layer(kiln_storage INTO kiln)
kiln_cuda_image(kiln_storage columnKernels OnDevice/Kernels.cu EVERY_GPU)
