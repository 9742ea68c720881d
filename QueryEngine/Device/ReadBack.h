#pragma once

#include <memory>

#include "kiln/device/DeviceKernel.h"

namespace kiln {

/// Waits for a GPU's stream and fetches a few bytes, sooner than the driver's copy and wait do: a
/// kernel writes them to host memory, where the caller watches for them. For one thread at a time.
class ReadBack {
 public:
  static constexpr size_t kMostBytes = 32768;

  static std::shared_ptr<const device::DeviceKernel> loadKernel(const device::Device& gpu);

  ReadBack(std::shared_ptr<const device::DeviceKernel> kernel, device::Stream stream);

  void read(void* to, uint64_t from, size_t bytes);

 private:
  void awaitTicket() const;

  std::shared_ptr<const device::DeviceKernel> kernel_;
  device::Stream stream_;
  device::Buffer landing_;  ///< The bytes, and then the ticket of the last read.
  uint64_t* done_;
  uint64_t ticket_ = 0;
};

}  // namespace kiln
