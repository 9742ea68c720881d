#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>

#include "kiln/device/Buffer.h"

namespace kiln::device {

/// Names a buffer to other processes on this machine. It holds no share of the memory: the
/// exporter keeps the buffer alive until they have closed it.
class IpcHandle {
 public:
  /// @param buffer  Of kind `Device`, or a slice of one. The importer can address the whole
  ///                allocation.
  /// @throws UnsupportedError  It is of another kind, virtual, or itself imported.
  static IpcHandle of(const Buffer& buffer);

  /// @throws InputError  The bytes are cut off, damaged, or no handle.
  static IpcHandle parse(std::string_view bytes);
  /// Binary, and of a fixed length.
  const std::string& serialize() const { return bytes_; }

  /// The buffer's size.
  size_t size() const;

  /// Maps the buffer on the GPU that holds it, or on a peer of that one. Dropping the result and
  /// its slices waits for the device and closes it.
  /// @throws InputError  The handle is stale, or this process made it.
  Buffer open() const;
  Buffer open(const Device& device) const;

 private:
  explicit IpcHandle(std::string bytes) : bytes_(std::move(bytes)) {}

  std::string bytes_;
};

enum class DmaBufMapping : uint8_t {
  Default,
  PreferPcie,  ///< Through the GPU's PCIe window where the driver can, as some network cards need.
};

/// GPU memory as a Linux DMA-BUF, for RDMA. It keeps the buffer alive, and the last copy closes the
/// descriptor.
struct DmaBuf {
  /// Exports the whole pages that hold `buffer`, which is of kind `Device`.
  /// @throws UnsupportedError  The GPU, the driver or the kernel cannot, or it is of another kind.
  static DmaBuf of(const Buffer& buffer, DmaBufMapping mapping = DmaBufMapping::Default);

  int descriptor = -1;
  size_t offset = 0;  ///< Of the buffer's first byte within the DMA-BUF.
  size_t exportedBytes = 0;
  bool pcieMapping = false;
  std::shared_ptr<void> owner;
};

}  // namespace kiln::device
