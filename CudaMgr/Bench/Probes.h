#pragma once

#include <optional>

#include "kiln/device/DeviceKernel.h"

namespace kiln::bench {

/// The kernels of Probes.cu, or their equals on the CPU.
class Probes {
 public:
  explicit Probes(device::Device device);

  std::unique_ptr<device::DeviceKernel> kernel(const std::string& name) const;

 private:
  device::Device device_;
  std::optional<device::Module> module_;
};

/// Memory that holds no zeros, which some hardware reads faster.
device::Buffer filledBuffer(const device::Device& device, size_t bytes);

/// A size that the device's caches are small beside.
size_t largeBufferBytes(const device::Device& device);

}  // namespace kiln::bench
