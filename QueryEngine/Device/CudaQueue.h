#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

#include "CudaMgr/Cuda/GpuModels.h"
#include "QueryEngine/Device/Device.h"
#include "kiln/device/DeviceKernel.h"

// The public layer beneath the engine's devices and queues, for hand-written kernels.

namespace kiln {

/// The engine's view of a device that is open already, with no memory limit.
std::shared_ptr<ComputeDevice> adoptDevice(const device::Device& device);

const device::Device& deviceOf(const ComputeDevice& computeDevice);
const device::Stream& streamOf(const Queue& queue);
const device::DeviceKernel& kernelOf(const PipelineKernel& kernel);

/// Pinned memory for copies, which is the queue's until the next call. Null if that is too much.
void* pinnedScratch(Queue& queue, size_t bytes);

/// A kernel of `image`: PTX, a cubin or a fatbin, in static storage. Each is loaded once for a
/// device, and lives as long as it. Loading waits for the kernels that are running.
const device::DeviceKernel& builtInKernel(ComputeDevice& gpu, std::string_view image,
                                          const std::string& name,
                                          const device::GpuKernelOptions& options = {});

/// Queues that kernel. An argument's size must be its parameter's: an address is a uint64_t.
/// @param blocks  0 for as many as are resident at once.
void launchBuiltIn(ComputeDevice& gpu, Queue& queue, std::string_view image,
                   const std::string& name, unsigned blocks, unsigned blockSize,
                   std::initializer_list<device::Argument> arguments);

}  // namespace kiln
