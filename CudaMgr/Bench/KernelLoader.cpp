#include "CudaMgr/Bench/KernelLoader.h"

#include <algorithm>

#include "CudaMgr/Bench/Sweep.h"
#include "CudaMgr/Host/Cpu.h"
#include "Shared/Text.h"

namespace kiln::bench {

KernelLoader::KernelLoader(device::Device device, const UserKernel& user,
                           const std::vector<Axis>& axes)
    : device_(std::move(device)), user_(user) {
  const bool isSource = user.path.ends_with(".cu");
  if (!isSource && !(user.defines.empty() && user.compilerOptions.empty())) {
    throw InputError(concat("Macros and compiler options need a .cu file, not ", user.path));
  }
  for (const SweepPoint& point : sweep(axes)) entryAt(point);
  if (!isSource && entries_.size() == 1) entries_.front().kernel = load(entries_.front().recipe);
}

KernelLoader::Recipe KernelLoader::recipeAt(const SweepPoint& point) const {
  Recipe recipe{withValues(user_.path, point), withValues(user_.name, point),
                user_.compilerOptions};
  for (const Axis& define : user_.defines) {
    const std::string& value = *point.find(define.name);
    // Only "4Ki" and its like are rewritten: "010" or "1/2" may mean something else in C++.
    const auto number = value.ends_with('i') ? constantIn(value) : std::nullopt;
    recipe.options.push_back(
        concat("-D", define.name, '=', number ? std::to_string(*number) : value));
  }
  return recipe;
}

KernelLoader::Entry& KernelLoader::entryAt(const SweepPoint& point) {
  Recipe recipe = recipeAt(point);
  const auto found = std::ranges::find(entries_.rbegin(), entries_.rend(), recipe, &Entry::recipe);
  return found != entries_.rend() ? *found : entries_.emplace_back(std::move(recipe));
}

device::DeviceKernel& KernelLoader::at(const SweepPoint& point) {
  Entry& wanted = entryAt(point);
  if (!wanted.kernel && !wanted.failure) {
    ThreadPool& pool = device::threadsOf(device::Device::cpu());
    const size_t following = entries_.data() + entries_.size() - &wanted;
    pool.parallelFor(std::min<size_t>(following, pool.threads()), [&](size_t i) {
      Entry& entry = (&wanted)[i];
      try {
        if (!entry.kernel && !entry.failure) entry.kernel = load(entry.recipe);
      } catch (const Error&) {
        entry.failure = std::current_exception();
      }
    });
  }
  if (wanted.failure) std::rethrow_exception(wanted.failure);
  return *wanted.kernel;
}

std::unique_ptr<device::DeviceKernel> KernelLoader::load(const Recipe& recipe) const {
  device::CompileOptions options{recipe.options};
  if (recipe.name.ends_with('>')) options.templates = {recipe.name};
  const device::Module module = recipe.path.ends_with(".cu")
                                    ? device::Module::compileFile(device_, recipe.path, options)
                                    : device::Module::loadFile(device_, recipe.path);
  if (recipe.name.empty()) {
    std::vector<std::string> all = module.kernelNames();
    // CUB adds a kernel of its own to every source that includes it.
    std::erase_if(all, [](const std::string& symbol) { return symbol.starts_with("_ZN3cub"); });
    if (all.size() == 1) return createDeviceKernel(module, all.front());
  }
  return createDeviceKernel(module, recipe.name);
}

}  // namespace kiln::bench
