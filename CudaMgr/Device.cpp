#include "kiln/device/Device.h"

#include "CudaMgr/Host/Cpu.h"
#include "CudaMgr/State.h"

namespace kiln::device {

std::string_view toString(ComputeMode mode) {
  if (mode == ComputeMode::Prohibited) return "prohibited";
  return mode == ComputeMode::ExclusiveProcess ? "exclusive process" : "default";
}

const DeviceInfo& Device::info() const { return state_->info; }

const std::string& Device::label() const { return state_->label; }

Stream Device::defaultStream() const { return state_->defaultStream(); }

Stream Device::ambientStream() const {
  return isGpu(*this) ? Stream::borrow(*this, nullptr) : makeImmediateStream(*this);
}

void Device::synchronize() const { state_->synchronize(); }

MemoryUse Device::memoryUse() const {
  return {.deviceBytes = state_->deviceBytes.current(),
          .peakDeviceBytes = state_->deviceBytes.peak(),
          .hostBytes = state_->hostBytes.current(),
          .peakHostBytes = state_->hostBytes.peak(),
          .freeBytes = state_->freeBytes()};
}

void Device::trimPool() const { state_->trimPool(); }

}  // namespace kiln::device
