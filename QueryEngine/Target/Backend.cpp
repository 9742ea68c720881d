#include "QueryEngine/Target/Backend.h"

#include <atomic>
#include <fstream>

#include "QueryEngine/Device/CudaQueue.h"
#include "QueryEngine/Target/Backend/Compiler.h"
#include "QueryEngine/Target/Backend/DiskCache.h"
#include "QueryEngine/Target/Backend/HostCode.h"
#include "QueryEngine/Target/Backend/LoadedKernels.h"
#include "QueryEngine/Target/Backend/Tuner.h"
#include "QueryEngine/Target/ForeignIr.h"
#include "Shared/Log.h"
#include "Shared/Text.h"
#include "kiln/Error.h"

namespace kiln {
namespace {

constexpr size_t kLoadedKernels = 2048;
/// Unrelated queries often share a kernel or two, which is no sign that either will run again.
constexpr uint64_t kRunsThatRepayTuning = 8;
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

class TunedKernel final : public TieredKernel {
 public:
  explicit TunedKernel(LoadedKernels::Kernel code) : code_(std::move(code)) {}

  const PipelineKernel& code() const override { return *code_; }
  bool isQuick() const override { return false; }
  void tuneSoon() override {}
  void noteRun() override {}
  void tune(const StopToken& /*stop*/) override {}

 private:
  const LoadedKernels::Kernel code_;
};

/// It is a `PipelineKernel` for `LoadedKernels` to keep, so that queries which differ only in their
/// literals count as runs of one.
class QuickKernel final : public TieredKernel,
                          public PipelineKernel,
                          public std::enable_shared_from_this<QuickKernel> {
 public:
  using Compile = std::function<LoadedKernels::Kernel(const StopToken&)>;

  QuickKernel(LoadedKernels::Kernel quick, Tuner& tuner, Compile compileTuned)
      : quick_(std::move(quick)), tuner_(tuner), compileTuned_(std::move(compileTuned)) {}

  const Resources& resources() const override { return quick_->resources(); }
  const PipelineKernel& code() const override { return isQuick_ ? *quick_ : *best_; }
  bool isQuick() const override { return isQuick_; }

  void noteRun() override {
    if (isQuick_ && ++runs_ >= kRunsThatRepayTuning) tuneSoon();
  }

  void tuneSoon() override {
    if (isQueued_.exchange(true)) return;
    tuner_.add([kernel = weak_from_this()](const StopToken& stop) {
      if (const auto inUse = kernel.lock()) inUse->tune(stop);
    });
  }

  void tune(const StopToken& stop) override {
    if (!isQuick_) return;
    LoadedKernels::Kernel best = quick_;
    try {
      best = compileTuned_(stop);
    } catch (const UnsupportedError& error) {
      logWarning(concat("A kernel stays untuned: ", error.what()));
    }
    std::call_once(settled_, [&] { best_ = std::move(best); });
    isQuick_ = false;
  }

 private:
  const LoadedKernels::Kernel quick_;  ///< Runs may still be in it when it is replaced.
  Tuner& tuner_;
  const Compile compileTuned_;
  std::atomic<uint64_t> runs_ = 0;
  std::atomic<bool> isQueued_ = false;
  std::once_flag settled_;
  LoadedKernels::Kernel best_;
  std::atomic<bool> isQuick_ = true;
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
    return compileTuned(SavedIr(ir), [&] { return std::move(ir); }, stop);
  }

  std::shared_ptr<TieredKernel> compileTiered(IrModule ir, Tier tier,
                                              const StopToken& stop) override {
    // Whoever reads a dump wants the code that matters.
    if (tier == Tier::Tuned || isGpu() || !QuickCompiler::suits(ir) || !dumpFolder().empty()) {
      return std::make_shared<TunedKernel>(compile(std::move(ir), &stop));
    }
    const SavedIr saved(ir);
    const auto loadCode = [&](const std::string& code) { return load(code, saved); };
    const std::string quickKey = concat("quick ", saved.key);
    if (tier == Tier::QuickOnce && (loaded_.find(quickKey) || disk_.find(diskKey(quickKey)))) {
      return std::make_shared<TunedKernel>(
          compileTuned(saved, [&] { return std::move(ir); }, &stop));
    }
    const auto loadBest = [&]() -> LoadedKernels::Kernel {
      const auto tuned = [this, saved](const StopToken& tuning) {
        return compileTuned(saved, [&] { return saved.restore(); }, &tuning);
      };
      LoadedKernels::Kernel code = loaded_.find(saved.key);
      if (!code) code = loadFromDisk(saved.key, loadCode);
      if (code) return code;
      try {
        code = loadOrBuild(
            quickKey, [&] { return quick_.compile(std::move(ir)); }, loadCode, quickCompiles_);
      } catch (const UnsupportedError&) {
        return tuned(stop);  // Optimising may remove what could not be emitted.
      }
      return std::make_shared<QuickKernel>(std::move(code), tuner_, tuned);
    };
    const auto kernel = loaded_.getOrLoad(quickKey, loadBest, &stop);
    if (auto quick = std::dynamic_pointer_cast<QuickKernel>(kernel)) return quick;
    return std::make_shared<TunedKernel>(kernel);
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

  CacheCounts cacheCounts() const override {
    return {loaded_.hits(), compiles_, quickCompiles_, diskHits_};
  }

 private:
  bool isGpu() const { return architecture_.kind == TargetKind::Cuda; }

  using Load = FunctionRef<LoadedKernels::Kernel(const std::string&)>;

  LoadedKernels::Kernel compileTuned(const SavedIr& saved, FunctionRef<IrModule()> takeIr,
                                     const StopToken* stop) {
    const auto build = [&] { return compileIr(takeIr(), architecture_, Output::Loadable, stop); };
    const auto loadCode = [&](const std::string& code) { return load(code, saved); };
    return loaded_.getOrLoad(
        saved.key, [&] { return loadOrBuild(saved.key, build, loadCode, compiles_); }, stop);
  }

  /// Null if the disk has nothing that loads.
  LoadedKernels::Kernel loadFromDisk(const std::string& key, Load load) {
    const auto cached = dumpFolder().empty() ? disk_.find(diskKey(key)) : std::nullopt;
    if (!cached) return nullptr;
    try {
      auto kernel = load(*cached);
      ++diskHits_;
      return kernel;
    } catch (const Error& error) {
      logWarning(concat("Compiling a cached kernel again: ", error.what()));
      return nullptr;
    }
  }

  /// @param build  Gives an object file or PTX. `load` gets that file, or the cubin.
  LoadedKernels::Kernel loadOrBuild(const std::string& key, FunctionRef<std::string()> build,
                                    Load load, std::atomic<uint64_t>& builds) {
    if (auto cached = loadFromDisk(key, load)) return cached;
    std::string code = build();
    if (isGpu()) code = device::Module::assemble(deviceOf(*device_), code);
    ++builds;
    auto kernel = load(code);
    disk_.store(diskKey(key), code);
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
    const auto loadImage = [&](const std::string& image) {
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
    };
    return loadOrBuild(key, build, loadImage, compiles_);
  }

  /// Adds what the machine code depends on besides the IR. A GPU's is made by its driver, for the
  /// real architecture, which may be newer than the PTX's.
  std::string diskKey(const std::string& key) const {
    return concat(key, " ", architecture_.triple, " ", architecture_.processor, " ",
                  architecture_.features, " ", device_->computeCapability(), " ",
                  isGpu() ? driverRelease() : "", device::imitatesGpu() ? " imitated" : "");
  }

  std::shared_ptr<PipelineKernel> load(const std::string& code, const SavedIr& ir) {
    if (isGpu()) return device_->loadPtx(code, ir.entry, ir.blockSize, ir.sharedBytes);
    HostCode host = loadObjectFile(code, ir.entry);
    return device_->loadHostCode(host.entry, ir.entry, std::move(host.owner));
  }

  const Architecture architecture_;
  const std::shared_ptr<ComputeDevice> device_;
  const DiskCache disk_;
  LoadedKernels loaded_{kLoadedKernels};
  std::atomic<uint64_t> compiles_{0};
  std::atomic<uint64_t> quickCompiles_{0};
  std::atomic<uint64_t> diskHits_{0};
  QuickCompiler quick_{architecture_};
  Tuner tuner_;  ///< Last, since its work uses the others.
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
