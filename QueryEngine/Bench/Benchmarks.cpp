#include <algorithm>
#include <random>

#include "CudaMgr/Bench/BuiltIns.h"
#include "CudaMgr/Bench/Probes.h"
#include "CudaMgr/Bench/Sweep.h"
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

void measurePack(State& state) {
  const bool unpacks = choiceAt(state.point(), "direction", {"pack", "unpack"}) == 1;
  const Buffer scattered =
      filledBuffer(state.device(),
                   2 * std::max(countAt(state.point(), "size"), countAt(state.point(), "piece")));
  const MemoryLayout layout = layoutAt(state.point());
  const Buffer packed = filledBuffer(state.device(), layout.packedBytes());
  const device::Packer packer(state.device(), layout);
  const auto run = [&](const device::Stream& stream) {
    unpacks ? packer.unpack(stream, scattered, packed) : packer.pack(stream, packed, scattered);
  };
  state.measure({.run = run, .bytes = 2 * packed.size()});
}

void measureValidate(State& state) {
  const auto kind = static_cast<device::DataPattern::Kind>(
      choiceAt(state.point(), "pattern", {"constant", "counting", "random"}));
  const Buffer data = Buffer::allocate(state.device(), countAt(state.point(), "size", 1));
  device::Validator validator(state.device(), {kind, 1});
  state.harness().runOnce(
      {.run = [&](const device::Stream& stream) { validator.fill(stream, data); }});
  const auto run = [&](const device::Stream& stream) {
    if (validator.check(stream, data).errors != 0) throw ExecutionError("The memory is faulty");
  };
  state.measure({.run = run, .bytes = data.size()});
}

std::vector<Benchmark> allBenchmarks(const device::Device& device) {
  std::vector<Benchmark> all = deviceBenchmarks(device);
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
                     const std::vector<Axis>& axes, const Search& search) {
  measureSome(harness, allBenchmarks(harness.device()), names, axes, search);
}

}  // namespace kiln::bench
