#include <algorithm>
#include <limits>
#include <map>

#include "CudaMgr/Cuda/KernelName.h"
#include "CudaMgr/Cuda/ModuleState.h"
#include "CudaMgr/Sizes.h"
#include "Shared/Text.h"
#include "kiln/device/DeviceKernel.h"

namespace kiln::device {
namespace {

/// What a block may have without asking for more.
constexpr size_t kDefaultSharedBytes = 48 * kKiB;

CUfunction findFunction(const Module& module, const std::string& name) {
  auto* handle = static_cast<CUmodule>(module.nativeHandle());
  CUfunction function = nullptr;
  const auto& instantiations = module.state().instantiations;
  const std::string& known = instantiations.contains(name) ? instantiations.at(name) : name;
  Status status = driver().moduleGetFunction(&function, handle, known.c_str());
  if (status.code == CUDA_ERROR_NOT_FOUND || name.empty()) {
    if (!driver().moduleEnumerateFunctions) {
      throw InputError(concat("The module has no kernel named '", name, "'"));
    }
    const std::string symbol = resolveKernelName(name, module.kernelNames());
    status = driver().moduleGetFunction(&function, handle, symbol.c_str());
  }
  status.check(module.device().label());
  return function;
}

std::optional<std::vector<size_t>> parametersOf(const Gpu& gpu, CUfunction function,
                                                std::optional<size_t> count) {
  if (!driver().funcGetParamInfo) return std::nullopt;
  std::vector<size_t> sizes;
  while (sizes.size() != count) {
    size_t offset = 0;
    size_t bytes = 0;
    const Status status = driver().funcGetParamInfo(function, sizes.size(), &offset, &bytes);
    if (status.code == CUDA_ERROR_INVALID_VALUE) break;
    status.check(gpu.label);
    sizes.push_back(bytes);
  }
  return sizes;
}

KernelAttributes attributesOf(const Gpu& gpu, CUfunction function,
                              std::optional<size_t> parameterCount) {
  const auto get = [&](CUfunction_attribute attribute) {
    int value = 0;
    driver().funcGetAttribute(&value, attribute, function).check(gpu.label);
    return static_cast<unsigned>(value);
  };
  return {.registers = get(CU_FUNC_ATTRIBUTE_NUM_REGS),
          .localBytes = get(CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES),
          .staticSharedBytes = get(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES),
          .maxBlockSize = get(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK),
          .parameterBytes = parametersOf(gpu, function, parameterCount)};
}

class GpuKernel final : public DeviceKernel {
 public:
  GpuKernel(const Module& module, const std::string& name, CUfunction function,
            const GpuKernelOptions& options)
      : DeviceKernel(name, module.device().defaultStream(),
                     attributesOf(module.state().gpu, function, options.parameterCount)),
        module_(module),
        gpu_(module.state().gpu),
        function_(function),
        blockSize_(options.blockSize) {
    if (blockSize_ != 0 && attributes().staticSharedBytes != 0) reserveSharedMemory();
  }

  Occupancy occupancy(unsigned blockSize, size_t sharedBytes) const override {
    if (blockSize == 0) blockSize = blockSize_;
    const std::scoped_lock lock(mutex_);
    const std::pair key(blockSize, sharedBytes);
    auto known = occupancies_.find(key);
    if (known == occupancies_.end()) {
      known = occupancies_.emplace(key, calculateOccupancy(blockSize, sharedBytes)).first;
    }
    return known->second;
  }

  void initializeDynamicWatchdog(bool couldInterrupt, uint64_t cycleBudget) override {
    stop().armWatchdog(couldInterrupt, cycleBudget);
  }
  void abort() override { stop().raise(StopGlobals::kAbort); }

  void initializeRuntimeInterrupter() override {
    stop().connectRelay();
    resetRuntimeInterrupter();
  }
  void interrupt() override { stop().raise(StopGlobals::kInterrupt); }
  void resetRuntimeInterrupter() override { stop().clear(StopGlobals::kInterrupt); }

  StopReason stopReason() const override {
    if (stop().isRaised(StopGlobals::kInterrupt)) return StopReason::Interrupted;
    return stop().isRaised(StopGlobals::kAbort) ? StopReason::Watchdog : StopReason::None;
  }

  void* nativeHandle() const override { return function_; }

 private:
  StopGlobals& stop() const { return module_.state().stopGlobals(); }

  void submit(const Stream& stream, const LaunchOptions& options,
              std::span<const Argument> arguments) const override {
    const ContextScope scope(gpu_.context());
    const auto [grid, block] = shapeOf(options);
    std::vector<uint64_t> addresses(arguments.size());
    std::vector<void*> values(arguments.size());
    for (size_t i = 0; i < arguments.size(); ++i) {
      const bool isBuffer = arguments[i].buffer().allocation() != nullptr;
      if (isBuffer) addresses[i] = addressOf(arguments[i].buffer());
      values[i] = isBuffer ? &addresses[i] : const_cast<void*>(arguments[i].data());
    }
    const Status status =
        driver().launchKernel(function_, grid.x, grid.y, grid.z, block.x, block.y, block.z,
                              static_cast<unsigned>(options.sharedBytes),
                              static_cast<CUstream>(stream.nativeHandle()), values.data(), nullptr);
    if (status.code == CUDA_ERROR_INVALID_VALUE) {
      throw InputError(concat(status.describe(gpu_.label), ". Kernel ", name(),
                              " does not accept this shape or these arguments."));
    }
    status.check(gpu_.label);
  }

  uint64_t addressOf(const Buffer& buffer) const {
    if (buffer.kind() == MemoryKind::Host) {
      throw InputError(
          concat("Kernel ", name(), " cannot address plain host memory; register or copy it"));
    }
    const bool needsPeer = !buffer.hostCanAddress() && buffer.device() != module_.device() &&
                           buffer.allocation()->origin != Allocation::Origin::Virtual;
    if (needsPeer && !gpu_.connect(buffer.device())) {
      throw InputError(concat("Kernel ", name(), " on ", gpu_.label, " cannot address memory of ",
                              buffer.device().label(), ": they are not peers"));
    }
    return buffer.deviceAddress();
  }

  std::pair<Dim3, Dim3> shapeOf(const LaunchOptions& options) const {
    constexpr unsigned kLongestGridX = std::numeric_limits<int>::max();
    constexpr unsigned kLongestGridSide = 65535;
    constexpr unsigned kLongestBlockSide = 1024;
    Dim3 grid = options.grid;
    Dim3 block = options.block;
    if (grid.x > kLongestGridX || std::max(grid.y, grid.z) > kLongestGridSide ||
        std::max({block.x, block.y, block.z}) > kLongestBlockSide) {
      throw InputError(concat("The grid or the block of kernel ", name(), " is out of range"));
    }
    const Occupancy best = occupancy(block.x * block.y * block.z, options.sharedBytes);
    if (block.x == 0) block.x = best.blockSize;
    if (grid.x == 0) grid.x = best.residentBlocks;
    return {grid, block};
  }

  Occupancy calculateOccupancy(unsigned blockSize, size_t sharedBytes) const {
    if (blockSize > attributes().maxBlockSize) {
      throw InputError(concat("Kernel ", name(), " runs at most ", attributes().maxBlockSize,
                              " threads in a block, not ", blockSize));
    }
    const ContextScope scope(gpu_.context());
    allowDynamicSharedMemory(sharedBytes);
    int threads = static_cast<int>(blockSize);
    int blocks = 0;
    if (threads == 0) {
      driver()
          .occupancyMaxPotentialBlockSize(&blocks, &threads, function_, nullptr, sharedBytes, 0)
          .check(gpu_.label);
    }
    driver().occupancyMaxActiveBlocks(&blocks, function_, threads, sharedBytes).check(gpu_.label);
    // The driver does not know the limits of a GPU that is imitated.
    const size_t blockBytes = std::max<size_t>(attributes().staticSharedBytes + sharedBytes, 1);
    blocks = std::min({blocks, static_cast<int>(gpu_.info.maxThreadsPerMultiprocessor) / threads,
                       static_cast<int>(gpu_.info.sharedBytesPerMultiprocessor / blockBytes)});
    if (blocks == 0) {
      throw InputError(concat("No block of kernel ", name(), " fits ", gpu_.label, " with ",
                              threads, " threads and ", sharedBytes, " bytes of shared memory"));
    }
    return {static_cast<unsigned>(threads), blocks * gpu_.info.multiprocessors,
            static_cast<double>(blocks * threads) / gpu_.info.maxThreadsPerMultiprocessor};
  }

  void allowDynamicSharedMemory(size_t bytes) const {
    const size_t fixed = attributes().staticSharedBytes;
    const size_t most = gpu_.info.maxSharedBytesPerBlock - fixed;
    if (bytes > most) {
      throw InputError(concat("Kernel ", name(), " can have at most ", most,
                              " bytes of dynamic shared memory, not ", bytes));
    }
    if (fixed + bytes > kDefaultSharedBytes) {
      set(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, most);
    }
  }

  /// Asks for the share of L1 that the resident blocks need, and no more: the rest is cache.
  void reserveSharedMemory() const {
    constexpr size_t kDriverBytesPerBlock = kKiB;
    const size_t blocks = occupancy(blockSize_, 0).residentBlocks / gpu_.info.multiprocessors;
    const size_t needed =
        blocks * (roundUp(attributes().staticSharedBytes, 256) + kDriverBytesPerBlock);
    const size_t percent = divideUp(100 * needed, gpu_.info.sharedBytesPerMultiprocessor);
    set(CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT, std::min<size_t>(percent, 100));
  }

  void set(CUfunction_attribute attribute, size_t value) const {
    driver().funcSetAttribute(function_, attribute, static_cast<int>(value)).check(gpu_.label);
  }

  Module module_;
  Gpu& gpu_;
  CUfunction function_;
  unsigned blockSize_;
  mutable std::mutex mutex_;
  mutable std::map<std::pair<unsigned, size_t>, Occupancy> occupancies_;
};

}  // namespace

std::unique_ptr<DeviceKernel> createDeviceKernel(const Module& module, const std::string& name,
                                                 const GpuKernelOptions& options) {
  const ContextScope scope(module.state().gpu.context());
  return std::make_unique<GpuKernel>(module, name, findFunction(module, name), options);
}

}  // namespace kiln::device
