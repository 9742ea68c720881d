#include "kiln/device/DeviceKernel.h"

#include <array>
#include <atomic>

#include "CudaMgr/State.h"
#include "Shared/Text.h"

namespace kiln::device {
namespace {

void checkArguments(const std::string& kernel, const std::vector<size_t>& parameterBytes,
                    std::span<const Argument> arguments) {
  if (arguments.size() != parameterBytes.size()) {
    throw InputError(concat("Kernel ", kernel, " takes ", parameterBytes.size(),
                            " arguments, but got ", arguments.size()));
  }
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (arguments[i].size() != parameterBytes[i]) {
      throw InputError(concat("Argument ", i + 1, " of kernel ", kernel, " must have ",
                              parameterBytes[i], " bytes, but has ", arguments[i].size()));
    }
  }
}

void checkShape(const std::string& kernel, std::string_view what, Dim3 shape) {
  if (shape.y == 0 || shape.z == 0 || (shape.x == 0 && (shape.y != 1 || shape.z != 1))) {
    throw InputError(concat("The ", what, " of kernel ", kernel, " is empty: ", shape.x, " x ",
                            shape.y, " x ", shape.z));
  }
}

}  // namespace

KernelControl::KernelControl(Stream stream)
    : stream_(std::move(stream)),
      hostFlag_(Buffer::allocate(stream_.device(), sizeof(uint32_t), MemoryKind::Pinned)),
      flag_(static_cast<uint32_t*>(hostFlag_.hostPointer())),
      block_(Buffer::allocate(stream_, kBytes)) {
  block_.allocation()->owner = hostFlag_.allocation();  // A queued kernel holds only the block.
  reset();
}

void KernelControl::interrupt() const noexcept { std::atomic_ref(*flag_).store(1); }

uint32_t KernelControl::status() const {
  uint32_t status = 0;
  stream_.download(&status, block_.slice(offsetof(Header, status), sizeof(status)));
  return status;
}

void KernelControl::reset() const {
  std::atomic_ref(*flag_).store(0);
  std::array<uint64_t, kBytes / sizeof(uint64_t)> words{};
  words[offsetof(Header, hostStopFlag) / sizeof(uint64_t)] = hostFlag_.deviceAddress();
  stream_.upload(block_, words.data());
}

void DeviceKernel::launch(const LaunchOptions& options, std::span<const Argument> arguments) const {
  const Stream& stream = options.stream != nullptr ? *options.stream : stream_;
  if (stream.device() != stream_.device()) {
    throw InputError(
        concat("Kernel ", name_, " belongs to ", stream_.device().label(),
               ", but the stream to another device or context: ", stream.device().label()));
  }
  if (attributes_.parameterBytes) checkArguments(name_, *attributes_.parameterBytes, arguments);
  checkShape(name_, "grid", options.grid);
  checkShape(name_, "block", options.block);
  submit(stream, options, arguments);
}

}  // namespace kiln::device
