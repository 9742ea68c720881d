#include <algorithm>
#include <limits>

#include "CudaMgr/Bench/KernelArguments.h"
#include "CudaMgr/Bench/KernelLoader.h"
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

/// A user's kernel at one point, with a grid that nobody chose and that has fewer threads than a
/// buffer has elements.
struct SmallGrid {
  Harness& harness;
  DeviceKernel& kernel;
  device::LaunchOptions launch;
  const KernelArguments& arguments;

  static constexpr const char* kRemedy =
      "Give one such as --grid '(n+block-1)/block', or --grid resident to keep this one";

  std::string doubt(const std::string& why) const {
    return concat("The default grid may not cover the data: ", why, ". ", kRemedy);
  }

  /// After the first run. A kernel that loops over its data gives the same with one block fewer; a
  /// larger grid could make it write out of bounds. Returns a warning if it cannot tell.
  /// @throws InputError  The result depends on the grid.
  std::string check(double tolerance) const {
    const std::vector<KernelArguments::Written> written = arguments.written();
    if (written.empty()) return doubt("the kernel changes no buffer");
    std::vector<device::Buffer> results;
    for (const auto& one : written) {
      const device::Buffer& buffer = one.elements.buffer;
      copy(results.emplace_back(device::Buffer::allocate(harness.device(), buffer.size())), buffer);
    }
    const auto isSameWith = [&](unsigned blocks) {
      arguments.restore();
      harness.runOnce(
          Work::launching(kernel, {{blocks}, launch.block, launch.sharedBytes}, arguments.list()));
      // Another order changes a sum of floats, but by far less than a block's share.
      const double slack = std::max(tolerance, 0.25 / launch.grid.x);
      for (size_t i = 0; i < written.size(); ++i) {
        if (arguments.comparer().compare(written[i].elements, results[i], slack)) return false;
      }
      return true;
    };
    if (!isSameWith(std::max(launch.grid.x - 1, 1U))) {
      if (!isSameWith(launch.grid.x)) return doubt("its output varies from run to run");
      throw InputError(
          concat("The kernel's result depends on its grid, and the default one has fewer threads "
                 "than its ",
                 arguments.mostElements(), " elements. ", kRemedy));
    }
    for (const auto& one : written) {
      if (one.changed < one.elements.buffer.size() / formatOf(one.elements.type).bytes / 2) {
        return doubt(concat("most of argument ", one.argument, " stays as it was"));
      }
    }
    return {};
  }
};

/// @param last  The arguments of the point before, and then of this one.
void measureAt(State& state, const UserKernel& user, DeviceKernel& kernel,
               std::shared_ptr<const KernelArguments>& last) {
  SweepPoint point = state.point();
  const bool sweepsBlock = point.find("block") != nullptr;
  device::LaunchOptions launch;
  launch.block = shapeAt(point, user.block.empty() && sweepsBlock ? "block" : user.block);
  if (launch.block.x == 0) launch.block.x = kernel.occupancy().blockSize;
  if (!sweepsBlock) point.values.emplace_back("block", std::to_string(launch.block.x));
  launch.sharedBytes = countAt(point, user.sharedBytes);
  const device::Occupancy full =
      kernel.occupancy(launch.block.x * launch.block.y * launch.block.z, launch.sharedBytes);
  point.values.emplace_back("resident", std::to_string(full.residentBlocks));
  launch.grid = user.grid.empty() ? device::Dim3{full.residentBlocks} : shapeAt(point, user.grid);

  const auto arguments =
      std::make_shared<const KernelArguments>(state.device(), user, point, std::move(last));
  last = arguments;
  Work work = Work::launching(kernel, launch, arguments->list());
  work.name = user.name.empty() ? device::signatureOf(kernel.name()) : user.name;
  work.items = countAt(point, user.items);
  work.flops = countAt(point, user.flops, 0, std::numeric_limits<int64_t>::max());
  const SmallGrid grid{state.harness(), kernel, launch, *arguments};
  const bool isSmall = user.grid.empty() &&
                       uint64_t{full.residentBlocks} * full.blockSize < arguments->mostElements();
  if (state.harness().options().profile) {
    if (isSmall) work.warning = grid.doubt("a single run cannot tell");
  } else {
    state.harness().runOnce(work);
    if (isSmall) work.warning = grid.check(user.tolerance);
    arguments->review(work);
  }
  if (!user.bytes.empty()) work.bytes = countAt(point, user.bytes);
  state.measure(std::move(work));
}

}  // namespace

void measureUserKernel(Harness& harness, const UserKernel& kernel, std::vector<Axis> axes,
                       const Search& search) {
  device::gpuOf(harness.device(), "CUDA kernels");
  axes.insert(axes.begin(), kernel.defines.begin(), kernel.defines.end());
  if (std::ranges::count(search.axes, "block") > std::ranges::count(axes, "block", &Axis::name)) {
    axes.push_back(Axis::parse("block=32..1024"));
  }
  KernelLoader loader(harness.device(), kernel, axes);
  std::shared_ptr<const KernelArguments> last;
  harness.run({kernel.name.empty() ? kernel.path : kernel.name, axes,
               [&](State& state) { measureAt(state, kernel, loader.at(state.point()), last); }},
              search);
}

}  // namespace kiln::bench
