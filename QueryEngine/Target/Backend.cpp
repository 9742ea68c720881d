#include "QueryEngine/Target/Backend.h"

#include <atomic>

#include "QueryEngine/Target/Backend/Compiler.h"
#include "QueryEngine/Target/Backend/HostCode.h"
#include "QueryEngine/Target/Backend/LoadedKernels.h"
#include "Shared/Text.h"
#include "kiln/Error.h"

namespace kiln {
namespace {

constexpr size_t kLoadedKernels = 2048;
constexpr int kMaxComputeCapability = 999;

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

  std::shared_ptr<PipelineKernel> compile(IrModule ir) override {
    if (!device_) throw DeviceError(concat("There is no ", architecture_.processor, " to run on."));
    return loaded_.getOrLoad(fingerprint(ir), [&] { return build(std::move(ir)); });
  }

  CacheCounts cacheCounts() const override { return {loaded_.hits(), compiles_}; }

 private:
  std::shared_ptr<PipelineKernel> build(IrModule ir) {
    const std::string entry = ir.entry;
    const unsigned blockSize = ir.blockSize;
    const std::string code = compileIr(std::move(ir), architecture_, Output::Loadable);
    ++compiles_;
    if (architecture_.kind == TargetKind::Cuda) return device_->loadPtx(code, entry, blockSize);
    HostCode host = loadObjectFile(code, entry);
    return device_->loadHostCode(host.entry, entry, std::move(host.owner));
  }

  const Architecture architecture_;
  const std::shared_ptr<ComputeDevice> device_;
  LoadedKernels loaded_{kLoadedKernels};
  std::atomic<uint64_t> compiles_{0};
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
