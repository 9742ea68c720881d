#pragma once

#include <map>
#include <mutex>

#include "QueryEngine/Toolkit/LayoutNode.h"
#include "QueryEngine/Toolkit/UnitKernel.h"

namespace kiln::device {

enum class PackDirection : uint8_t { Pack, Unpack };

/// The kernels that move one layout on one device, and their tables. Each worker takes units of the
/// packed buffer and works out where they lie in the scattered one, by code made for the layout.
class LayoutKernels {
 public:
  /// Does the work on a stream, for as long as this object lives. It holds no share of anything.
  using Launch = std::function<void(const Stream&)>;

  LayoutKernels(Device device, MemoryLayout layout);

  /// Compiles the kernel for the addresses' alignment, unless it has. Thread-safe.
  Launch prepare(PackDirection direction, uint64_t packed, uint64_t scattered);

 private:
  /// Positions in `tables_`, in words.
  struct Table {
    size_t offsets;  ///< By element; or by piece, less the piece's start.
    size_t starts;   ///< Where each piece starts in the packed bytes.
    size_t index;    ///< The piece at each 2^shift packed bytes.
    int shift;
  };
  class Locator;

  void addTables(const LayoutNode& node, std::vector<uint64_t>& words);
  UnitKernel generate(PackDirection direction, size_t unitBytes) const;

  Device device_;
  MemoryLayout layout_;
  std::map<const LayoutNode*, Table> tableOf_;
  Buffer tables_;
  std::mutex mutex_;
  std::map<std::pair<PackDirection, size_t>, UnitKernel> kernels_;
};

}  // namespace kiln::device
