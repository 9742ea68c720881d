#include <limits>

#include "CudaMgr/Bench/KernelArguments.h"
#include "CudaMgr/Bench/Nvrtc.h"
#include "CudaMgr/Bench/Sweep.h"
#include "CudaMgr/Cuda/Gpu.h"
#include "CudaMgr/Cuda/KernelName.h"
#include "Shared/Text.h"

namespace kiln::bench {
namespace {

using device::DeviceKernel;

device::Dim3 shapeAt(const SweepPoint& point, const std::string& text) {
  if (text.empty()) return {};
  std::vector<std::string> sides = splitAt(text, ',');
  if (sides.size() > 3) throw InputError(concat("'", text, "' has more than three dimensions"));
  sides.resize(3, "1");
  const auto side = [&](size_t i) {
    return static_cast<unsigned>(countAt(point, sides[i], 1, std::numeric_limits<int>::max()));
  };
  return {side(0), side(1), side(2)};
}

/// Compiles and loads the kernel, again only when a macro's value changes.
class KernelLoader {
 public:
  KernelLoader(const device::Device& device, const UserKernel& user)
      : device_(device), user_(user) {
    if (user.path.ends_with(".cu")) return;
    if (!user.defines.empty() || !user.compilerOptions.empty()) {
      throw InputError(concat("Macros and compiler options need a .cu file, not ", user.path));
    }
    kernel_ = find(device::Module::loadFile(device, user.path), user.name);
  }

  DeviceKernel& at(const SweepPoint& point) {
    std::vector<std::string> options = user_.compilerOptions;
    for (const Axis& define : user_.defines) {
      const std::string& value = *point.find(define.name);
      // Only "4Ki" and its like are rewritten: "010" or "1/2" may mean something else in C++.
      const auto number = value.ends_with('i') ? constantIn(value) : std::nullopt;
      options.push_back(concat("-D", define.name, '=', number ? std::to_string(*number) : value));
    }
    if (kernel_ && options == options_) return *kernel_;
    const CompiledSource compiled =
        compileCudaSource(user_.path, user_.name, options, device_.info().computeCapability);
    kernel_ = find(device::Module::load(device_, compiled.image), compiled.kernel);
    options_ = std::move(options);
    return *kernel_;
  }

 private:
  static std::unique_ptr<DeviceKernel> find(const device::Module& module, const std::string& name) {
    if (name.empty()) {
      const std::vector<std::string> all = module.kernelNames();
      if (all.size() == 1) return createDeviceKernel(module, all.front());
    }
    return createDeviceKernel(module, name);
  }

  const device::Device& device_;
  const UserKernel& user_;
  std::vector<std::string> options_;
  std::unique_ptr<DeviceKernel> kernel_;
};

void measureAt(Harness& harness, const UserKernel& user, DeviceKernel& kernel,
               const SweepPoint& swept) {
  SweepPoint point = swept;
  const bool sweepsBlock = swept.find("block") != nullptr;
  device::LaunchOptions launch;
  launch.block = shapeAt(point, user.block.empty() && sweepsBlock ? "block" : user.block);
  if (launch.block.x == 0) launch.block.x = kernel.occupancy().blockSize;
  if (!sweepsBlock) point.values.emplace_back("block", std::to_string(launch.block.x));
  launch.grid = shapeAt(point, user.grid);
  launch.sharedBytes = countAt(point, user.sharedBytes);

  KernelArguments arguments(harness.device(), user, point);
  Work work = Work::launching(kernel, launch, arguments.list());
  work.name = user.name.empty() ? device::signatureOf(kernel.name()) : user.name;
  work.parameters = swept;
  work.items = countAt(point, user.items);
  harness.runOnce(work);
  arguments.review(work);
  if (!user.bytes.empty()) work.bytes = countAt(point, user.bytes);
  harness.measure(work);
}

}  // namespace

void measureUserKernel(Harness& harness, const UserKernel& kernel, std::vector<Axis> axes) {
  device::gpuOf(harness.device(), "CUDA kernels");
  KernelLoader loader(harness.device(), kernel);
  axes.insert(axes.begin(), kernel.defines.begin(), kernel.defines.end());
  harness.forEachPoint(
      kernel.name.empty() ? kernel.path : kernel.name, axes,
      [&](const SweepPoint& point) { measureAt(harness, kernel, loader.at(point), point); });
}

}  // namespace kiln::bench
