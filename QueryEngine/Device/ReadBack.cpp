#include "QueryEngine/Device/ReadBack.h"

#include <atomic>
#include <chrono>
#include <cstring>

#include "CudaMgr/Cuda/GpuModels.h"

namespace kiln {

std::string_view readBackFatbin();
std::string_view readBackPtx();

namespace {

constexpr unsigned kBlockSize = 256;
/// After this the driver waits instead: it notices a fault, and sleeps if the host program asked.
constexpr std::chrono::milliseconds kSpinTime{1};

}  // namespace

std::shared_ptr<const device::DeviceKernel> ReadBack::loadKernel(const device::Device& gpu) {
  return device::createDeviceKernel(
      device::Module::load(gpu, imageForDriver(readBackFatbin, readBackPtx)), "readBack",
      {.blockSize = kBlockSize, .parameterCount = 5});
}

ReadBack::ReadBack(std::shared_ptr<const device::DeviceKernel> kernel, device::Stream stream)
    : kernel_(std::move(kernel)),
      stream_(std::move(stream)),
      landing_(device::Buffer::allocate(stream_.device(), kMostBytes + sizeof(uint64_t),
                                        device::MemoryKind::Pinned)),
      done_(&landing_.hostSpan<uint64_t>().back()) {
  *done_ = ticket_;
}

void ReadBack::read(void* to, uint64_t from, size_t bytes) {
  const uint64_t landing = landing_.deviceAddress();
  kernel_->launch({.grid = {1}, .stream = &stream_},
                  {landing, from, static_cast<uint32_t>(bytes), landing + kMostBytes, ++ticket_});
  awaitTicket();
  std::memcpy(to, landing_.hostPointer(), bytes);
}

void ReadBack::awaitTicket() const {
  const auto end = std::chrono::steady_clock::now() + kSpinTime;
  while (std::atomic_ref(*done_).load(std::memory_order_acquire) != ticket_) {
    if (std::chrono::steady_clock::now() > end) {
      stream_.synchronize();
      return;
    }
  }
}

}  // namespace kiln
