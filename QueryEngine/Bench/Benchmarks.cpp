#include <algorithm>
#include <random>

#include "CudaMgr/Bench/BuiltIns.h"
#include "CudaMgr/Bench/Probes.h"
#include "CudaMgr/Bench/Sweep.h"
#include "Shared/Text.h"
#include "kiln/bench/Workloads.h"
#include "kiln/kernels/Pack.h"
#include "kiln/kernels/Validate.h"

namespace kiln::bench {
namespace {

using device::Buffer;
using device::MemoryLayout;

/// Every other piece of a buffer: in order, or shuffled and named one by one.
MemoryLayout layoutAt(const SweepPoint& point) {
  const size_t piece = countAt(point, "piece", 1);
  const size_t count = std::max<size_t>(countAt(point, "size", 1) / piece, 1);
  const MemoryLayout element = MemoryLayout::contiguous(piece);
  if (choiceAt(point, "layout", {"strided", "indexed"}) == 0) {
    return MemoryLayout::strided(count, 2 * piece, element);
  }
  std::vector<size_t> offsets(count);
  for (size_t i = 0; i < count; ++i) offsets[i] = 2 * piece * i;
  std::shuffle(offsets.begin(), offsets.end(), std::minstd_rand());
  return MemoryLayout::indexed(std::move(offsets), element);
}

void measurePack(Harness& harness, const SweepPoint& point) {
  const bool unpacks = choiceAt(point, "direction", {"pack", "unpack"}) == 1;
  const Buffer scattered =
      filledBuffer(harness.device(), 2 * std::max(countAt(point, "size"), countAt(point, "piece")));
  const MemoryLayout layout = layoutAt(point);
  const Buffer packed = filledBuffer(harness.device(), layout.packedBytes());
  const device::Packer packer(harness.device(), layout);
  const auto run = [&](const device::Stream& stream) {
    unpacks ? packer.unpack(stream, scattered, packed) : packer.pack(stream, packed, scattered);
  };
  harness.measure({.name = "pack", .parameters = point, .run = run, .bytes = 2 * packed.size()});
}

void measureValidate(Harness& harness, const SweepPoint& point) {
  const auto kind = static_cast<device::DataPattern::Kind>(
      choiceAt(point, "pattern", {"constant", "counting", "random"}));
  const Buffer data = Buffer::allocate(harness.device(), countAt(point, "size", 1));
  device::Validator validator(harness.device(), {kind, 1});
  harness.runOnce({.run = [&](const device::Stream& stream) { validator.fill(stream, data); }});
  const auto run = [&](const device::Stream& stream) {
    if (validator.check(stream, data).errors != 0) throw ExecutionError("The memory is faulty");
  };
  harness.measure({.name = "validate", .parameters = point, .run = run, .bytes = data.size()});
}

std::vector<BuiltInBenchmark> allBenchmarks(const device::Device& device) {
  std::vector<BuiltInBenchmark> all = deviceBenchmarks(device);
  const Axis size{"size", {spellCount(static_cast<int64_t>(largeBufferBytes(device) / 2))}};
  all.push_back({"pack",
                 {{"piece", {"64", "256", "4Ki"}},
                  {"direction", {"pack", "unpack"}},
                  {"layout", {"strided"}},
                  size},
                 measurePack});
  all.push_back({"validate", {size, {"pattern", {"constant", "random"}}}, measureValidate});
  return all;
}

}  // namespace

void measureBuiltIns(Harness& harness, const std::vector<std::string>& names,
                     const std::vector<Axis>& axes) {
  const std::vector<BuiltInBenchmark> all = allBenchmarks(harness.device());
  std::vector<BuiltInBenchmark> chosen = names.empty() ? all : std::vector<BuiltInBenchmark>();
  for (const std::string& name : names) {
    const auto found = std::ranges::find(all, name, &BuiltInBenchmark::name);
    if (found == all.end()) {
      throw InputError(
          concat(harness.device().label(), " has no built-in benchmark '", name,
                 "'. It has: ", join(all, ", ", std::mem_fn(&BuiltInBenchmark::name))));
    }
    chosen.push_back(*found);
  }
  sweep(axes);  // Refuses an axis that is given twice.
  for (const Axis& given : axes) {
    bool used = false;
    for (BuiltInBenchmark& benchmark : chosen) {
      const auto own = std::ranges::find(benchmark.axes, given.name, &Axis::name);
      if (own == benchmark.axes.end()) continue;
      *own = given;
      used = true;
    }
    if (!used) throw InputError(concat("None of these benchmarks has a parameter ", given.name));
  }
  for (const BuiltInBenchmark& benchmark : chosen) {
    harness.forEachPoint(benchmark.name, benchmark.axes,
                         [&](const SweepPoint& point) { benchmark.measureAt(harness, point); });
  }
}

}  // namespace kiln::bench
