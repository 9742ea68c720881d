#pragma once

#include <string_view>

#include "kiln/device/Device.h"

// What differs between the generations of GPU and of driver that Kiln serves.

namespace kiln::device {

inline constexpr int kOldestComputeCapability = 75;

/// @throws DeviceError  It is a GPU that is too old for Kiln's own kernels.
void requireSupported(const Device& device);

/// `gpu`, with the limits of shared memory and threads that NVIDIA gives for a compute capability.
DeviceInfo withLimitsOf(int computeCapability, DeviceInfo gpu = {});

/// `gpu` as KILN_IMITATE_GPU would have it: "sm_75", "display" or "sm_86,display".
/// @throws DeviceError  That is malformed, or names a newer GPU.
DeviceInfo asImitated(DeviceInfo gpu);
/// Then only PTX loads, since the GPU is not what its `DeviceInfo` says.
bool imitatesGpu();

}  // namespace kiln::device

namespace kiln {

/// Of an image from `kiln_cuda_image`. A driver older than the toolkit may not read its fatbin.
std::string_view imageForDriver(std::string_view (*fatbin)(), std::string_view (*ptx)());

}  // namespace kiln
