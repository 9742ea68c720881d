#pragma once

#include <string>
#include <vector>

namespace kiln::bench {

struct CompiledSource {
  std::string image;   ///< A cubin, or PTX for a GPU that is newer than NVRTC.
  std::string kernel;  ///< The linker's name for the kernel; or the name as it was given.
};

/// Compiles a CUDA source with the NVRTC that is installed. It may include kiln/device/Stop.cuh,
/// its neighbours, and the toolkit's headers. A `kernel` that names a template instantiates it.
/// @throws UnsupportedError  There is no NVRTC.
/// @throws InputError  The source does not compile; the message holds the log.
CompiledSource compileCudaSource(const std::string& path, const std::string& kernel,
                                 std::vector<std::string> options, int computeCapability);

}  // namespace kiln::bench
