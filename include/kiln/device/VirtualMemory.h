#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "kiln/device/Buffer.h"

namespace kiln::device {

class VirtualRange;

/// `device`, and then the other GPUs that can share a striped range with it and with each other.
/// Those that cannot be opened are left out.
std::vector<Device> stripePeers(const Device& device);

/// The size that a stripe over `devices` is a multiple of.
size_t stripeGranularity(std::span<const Device> devices);

struct StripeOptions {
  /// Rounded up to the granularity. 0 for one stripe on each owner.
  size_t stripeBytes = 0;
  /// The devices that can address the range, the first being the buffer's. By default the owners.
  std::vector<Device> mappedFor;
};

/// One address range whose stripes lie on `owners` in turn. Freeing it waits for the devices other
/// than the buffer's own.
/// @throws UnsupportedError  A device has no virtual memory, or cannot reach an owner.
Buffer allocateStriped(std::span<const Device> owners, size_t bytes,
                       const StripeOptions& options = {});

/// GPU memory that grows without moving, so addresses into it stay valid, even in running kernels.
/// For one thread at a time.
class GrowableBuffer {
 public:
  /// Reserves addresses, which costs no memory. The size starts at 0.
  GrowableBuffer(const Device& device, size_t maxBytes);
  GrowableBuffer(GrowableBuffer&&) = default;
  GrowableBuffer& operator=(GrowableBuffer&&) = default;

  /// Makes it at least `bytes` long. After a failure it is as it was.
  void grow(size_t bytes);

  size_t size() const { return size_; }
  /// The bytes so far. They stay alive with the result.
  Buffer buffer() const { return whole_.slice(0, size_); }

 private:
  std::shared_ptr<VirtualRange> range_;
  Buffer whole_;
  size_t size_ = 0;
};

}  // namespace kiln::device
