#include "QueryEngine/Device/CopyLane.h"

#include "CudaMgr/Host/Cpu.h"
#include "QueryEngine/Device/CudaQueue.h"
#include "QueryEngine/Device/HostArray.h"

namespace kiln {

CopyLane::CopyLane(ComputeDevice& device, Queue& queue)
    : threads_(device.threadPool()),
      kernels_(streamOf(queue)),
      // The CPU's kernels keep all its threads busy.
      copies_(device.kind() == TargetKind::Cuda ? device::Stream(deviceOf(device))
                                                : device::makeImmediateStream(deviceOf(device))) {
  copies_.wait(kernels_);
}

void CopyLane::copy(uint64_t to, const std::shared_ptr<void>& host, uint64_t mapped,
                    uint64_t offset, size_t bytes) {
  if (bytes == 0) return;
  const char* from = static_cast<const char*>(host.get()) + offset;
  if (mapped != 0) {
    copies_.state().copy(to, mapped + offset, bytes);
  } else {
    copies_.state().upload(to, from, bytes, {&threads_});
  }
  if (const HostArray* array = HostArray::of(host)) array->dropPages(from, bytes);
}

void CopyLane::handOver() { kernels_.wait(copies_); }

}  // namespace kiln
