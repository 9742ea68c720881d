#pragma once

#include "QueryEngine/Device/RunLanes.h"
#include "QueryEngine/Storage/OnDevice/StringKernels.h"
#include "QueryEngine/Storage/Segment.h"

namespace kiln {

/// A queue for the kernels of this folder, and what both loading and a loaded column do with them.
class ColumnWork {
 public:
  ColumnWork(ComputeDevice& device, const StopToken& stop)
      : device(device), queue(device.makeQueue(stop)) {}

  template <typename Kernel>
  void run(const Kernel& kernel, uint64_t tasks) const {
    runLanes(device, *queue, image, kernel, tasks);
  }

  /// Runs `make(counter)`, whose counter starts at 0, and waits for that.
  template <typename Counter, typename Make>
  Counter count(const Make& make, uint64_t tasks) const {
    const DeviceMemory counter = allocateFilled(*queue, sizeof(Counter));
    run(make(pointerTo<Counter>(counter)), tasks);
    return downloadAll<Counter>(*queue, counter)[0];
  }

  /// The same as the host's function of this name, for the `keys` of that column.
  std::optional<uint64_t> countIfDense(const staging::Keys& keys, const Segment& column,
                                       uint64_t maxBits) const;

  /// @param used  If given, gets a 1 for each entry that some row has.
  std::vector<staging::TileStrings> measure(const staging::StringRows& strings,
                                            uint8_t* used = nullptr) const;
  /// The offsets and bytes of a flat column.
  ColumnArrays pack(const staging::StringRows& strings,
                    std::span<const staging::TileStrings> tiles) const;
  /// The first `count` entries as a flat segment on the host.
  Segment fetch(const staging::Entries& entries, uint64_t count) const;

  ComputeDevice& device;
  const std::unique_ptr<Queue> queue;

 private:
  static std::string_view image();
};

staging::Keys keysOf(const Segment& column, const ColumnArrays& arrays);

}  // namespace kiln
