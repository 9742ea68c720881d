#include "QueryEngine/Target/Backend.h"

#include <atomic>
#include <fstream>

#include "QueryEngine/Device/CudaQueue.h"
#include "QueryEngine/Target/Backend/Compiler.h"
#include "QueryEngine/Target/Backend/DiskCache.h"
#include "QueryEngine/Target/Backend/HostCode.h"
#include "QueryEngine/Target/Backend/LoadedKernels.h"
#include "QueryEngine/Target/ForeignIr.h"
#include "Shared/Log.h"
#include "Shared/Text.h"
#include "kiln/Error.h"

namespace kiln {
namespace {

constexpr size_t kLoadedKernels = 2048;
constexpr int kMaxComputeCapability = 999;

/// Releases that serve one CUDA version still differ in their assemblers, and only the kernel
/// module tells which this is.
const std::string& driverRelease() {
  static const std::string release = [] {
    std::string line;
    std::getline(std::ifstream("/proc/driver/nvidia/version"), line);
    return concat(device::driverVersion(), " ", line);
  }();
  return release;
}

/// A host program's kernel, in the form that `LoadedKernels` keeps.
struct HeldKernel final : PipelineKernel {
  const Resources& resources() const override { return none; }

  std::unique_ptr<device::DeviceKernel> kernel;
  Resources none;
};

class LlvmBackend final : public Backend {
 public:
  /// `device` is null for an offline backend.
  LlvmBackend(Architecture architecture, std::shared_ptr<ComputeDevice> device)
      : architecture_(std::move(architecture)), device_(std::move(device)) {}

  std::string optimizedIr(IrModule ir) const override {
    return compileIr(std::move(ir), architecture_, Output::OptimizedIr);
  }

  std::string assembly(IrModule ir) const override {
    return compileIr(std::move(ir), architecture_, Output::Assembly);
  }

  std::shared_ptr<PipelineKernel> compile(IrModule ir, const StopToken* stop) override {
    if (!device_) throw DeviceError(concat("There is no ", architecture_.processor, " to run on."));
    const std::string key = fingerprint(ir);
    const std::string entry = ir.entry;
    const unsigned blockSize = ir.blockSize;
    const auto build = [&] {
      return compileIr(std::move(ir), architecture_, Output::Loadable, stop);
    };
    const auto loadCode = [&](const std::string& code) { return load(code, entry, blockSize); };
    return loaded_.getOrLoad(key, [&] { return loadOrBuild(key, build, loadCode); });
  }

  std::shared_ptr<device::DeviceKernel> compileForeign(Language language, std::string_view code,
                                                       const std::string& entry) override {
    if (language == Language::Ptx && !isGpu()) throw UnsupportedError("The CPU cannot run PTX");
    const std::string key =
        fingerprint(concat(language == Language::Ir ? "IR " : "PTX ", entry, '\0', code));
    const auto held =
        loaded_.getOrLoad(key, [&] { return loadForeign(key, language, code, entry); });
    return {held, static_cast<HeldKernel&>(*held).kernel.get()};
  }

  CacheCounts cacheCounts() const override { return {loaded_.hits(), compiles_, diskHits_}; }

 private:
  bool isGpu() const { return architecture_.kind == TargetKind::Cuda; }

  /// @param build  Gives an object file or PTX. `load` gets that file, or the cubin.
  LoadedKernels::Kernel loadOrBuild(const std::string& codeKey, FunctionRef<std::string()> build,
                                    FunctionRef<LoadedKernels::Kernel(const std::string&)> load) {
    const std::string key = concat(codeKey, " ", machineKey());
    if (const auto cached = dumpFolder().empty() ? disk_.find(key) : std::nullopt) {
      try {
        auto kernel = load(*cached);
        ++diskHits_;
        return kernel;
      } catch (const Error& error) {
        logWarning(concat("Compiling a cached kernel again: ", error.what()));
      }
    }

    std::string code = build();
    if (isGpu()) code = device::Module::assemble(deviceOf(*device_), code);
    ++compiles_;
    auto kernel = load(code);
    disk_.store(key, code);
    return kernel;
  }

  LoadedKernels::Kernel loadForeign(const std::string& key, Language language,
                                    std::string_view code, const std::string& entry) {
    std::optional<ForeignKernel> parsed;
    if (language == Language::Ir) parsed.emplace(foreignKernel(code, entry, architecture_.kind));
    const auto build = [&] {
      return parsed ? compileIr(std::move(parsed->ir), architecture_, Output::Loadable)
                    : std::string(code);
    };
    return loadOrBuild(key, build, [&](const std::string& image) {
      const device::Device& on = deviceOf(*device_);
      const auto holder = std::make_shared<HeldKernel>();
      if (isGpu()) {
        holder->kernel = device::createDeviceKernel(device::Module::load(on, image), entry);
      } else {
        const HostCode host = loadObjectFile(image, entry);
        holder->kernel =
            device::createDeviceKernel(on, reinterpret_cast<device::HostFunction>(host.entry),
                                       entry, {host.owner, parsed->parameterBytes});
      }
      return holder;
    });
  }

  /// What the machine code depends on besides the IR. A GPU's is made by its driver, for the real
  /// architecture, which may be newer than the PTX's.
  std::string machineKey() const {
    return concat(architecture_.triple, " ", architecture_.processor, " ", architecture_.features,
                  " ", device_->computeCapability(), " ", isGpu() ? driverRelease() : "");
  }

  std::shared_ptr<PipelineKernel> load(const std::string& code, const std::string& entry,
                                       unsigned blockSize) {
    if (isGpu()) return device_->loadPtx(code, entry, blockSize);
    HostCode host = loadObjectFile(code, entry);
    return device_->loadHostCode(host.entry, entry, std::move(host.owner));
  }

  const Architecture architecture_;
  const std::shared_ptr<ComputeDevice> device_;
  const DiskCache disk_;
  LoadedKernels loaded_{kLoadedKernels};
  std::atomic<uint64_t> compiles_{0};
  std::atomic<uint64_t> diskHits_{0};
};

}  // namespace

std::unique_ptr<Backend> makeBackend(std::shared_ptr<ComputeDevice> device) {
  Architecture architecture = device->kind() == TargetKind::Cpu
                                  ? hostArchitecture()
                                  : cudaArchitecture(device->computeCapability());
  return std::make_unique<LlvmBackend>(std::move(architecture), std::move(device));
}

std::unique_ptr<Backend> makeOfflineCudaBackend(int computeCapability) {
  const std::string name = concat("sm_", computeCapability);
  if (computeCapability >= kOldestComputeCapability && computeCapability <= kMaxComputeCapability) {
    Architecture architecture = cudaArchitecture(computeCapability);
    if (architecture.processor == name) {
      return std::make_unique<LlvmBackend>(std::move(architecture), nullptr);
    }
  }
  throw InputError(concat("Kiln has no GPU architecture ", name, ". It has sm_",
                          kOldestComputeCapability, " and newer, such as sm_80, sm_90 or sm_120."));
}

}  // namespace kiln
