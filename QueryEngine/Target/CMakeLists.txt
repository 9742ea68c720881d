kiln_layer(kiln_target INTO kiln USES kiln_llvm)

# The disk cache tells builds apart by this hash of the library.
target_link_options(kiln PRIVATE LINKER:--build-id=sha1)
