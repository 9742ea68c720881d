#pragma once

#include <span>

#include "QueryEngine/Device/CudaQueue.h"
#include "QueryEngine/Device/Lanes.h"

namespace kiln {

/// Machine code for GPUs; asked for only on one.
using LaneImage = std::string_view (*)();

/// Queues a kernel of `Lanes.h`, with a warp for each task.
template <typename Kernel>
void runLanes(ComputeDevice& device, Queue& queue, LaneImage image, const Kernel& kernel,
              uint64_t tasks) {
  using lanes::kWarpsInBlock;
  if (tasks == 0) return;
  if (device.kind() == TargetKind::Cuda) {
    return launchBuiltIn(device, queue, image(), Kernel::kName,
                         static_cast<unsigned>((tasks + kWarpsInBlock - 1) / kWarpsInBlock),
                         kWarpsInBlock * lanes::kLanes,
                         {device::Argument::borrow(&kernel, sizeof kernel), tasks});
  }
  device.threadPool().parallelFor(tasks, [&](size_t task) {
    if constexpr (lanes::HasShared<Kernel>) {
      typename Kernel::Shared shared;
      kernel(task, shared);
    } else {
      kernel(task);
    }
  });
}

template <typename Value>
Value* pointerTo(const DeviceMemory& memory) {
  return static_cast<Value*>(memory.owner.get());
}

template <typename Value>
DeviceMemory uploadAll(Queue& queue, const std::vector<Value>& values) {
  const DeviceMemory memory = queue.allocate(values.size() * sizeof(Value));
  queue.upload(memory.address(), values.data(), memory.bytes);
  return memory;
}

/// Waits for the queue.
template <typename Value>
std::vector<Value> downloadAll(Queue& queue, const DeviceMemory& memory) {
  std::vector<Value> values(memory.bytes / sizeof(Value));
  queue.download(values.data(), memory.address(), memory.bytes);
  return values;
}

inline DeviceMemory allocateFilled(Queue& queue, size_t bytes, uint8_t byte = 0) {
  const DeviceMemory memory = queue.allocate(bytes);
  queue.fill(memory.address(), byte, bytes);
  return memory;
}

}  // namespace kiln
