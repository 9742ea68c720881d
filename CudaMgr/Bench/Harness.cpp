#include "kiln/bench/Harness.h"

#include <algorithm>

#include "CudaMgr/Bench/Variants.h"
#include "CudaMgr/State.h"
#include "Shared/Text.h"
#include "kiln/bench/Workloads.h"

namespace kiln::bench {
namespace {

bool hasAxis(const Benchmark& benchmark, const std::string& name) {
  return std::ranges::count(benchmark.axes, name, &Axis::name) != 0;
}

}  // namespace

Work Work::launching(device::DeviceKernel& kernel, device::LaunchOptions options,
                     std::vector<device::Argument> arguments) {
  kernel.initializeDynamicWatchdog(false, 0);
  Work work{.name = kernel.name(), .stop = [&kernel] { kernel.abort(); }};
  if (device::isGpu(kernel.stream().device())) {
    const device::Dim3 block = options.block;
    const auto occupancy = kernel.occupancy(block.x * block.y * block.z, options.sharedBytes);
    work.kernel = {occupancy.blockSize, kernel.attributes().registers,
                   kernel.attributes().staticSharedBytes + options.sharedBytes, occupancy.fraction};
  }
  work.run = [&kernel, options, arguments = std::move(arguments)](const device::Stream& stream) {
    kernel.launch({options.grid, options.block, options.sharedBytes, &stream}, arguments);
  };
  return work;
}

const device::Device& State::device() const { return harness_.device(); }

const std::string& State::text(std::string_view parameter) const {
  const std::string* value = point_.find(parameter);
  if (value == nullptr) throw InputError(concat(name_, " has no parameter named ", parameter));
  return *value;
}

void State::measure(Work work) {
  if (work.name.empty()) work.name = name_;
  work.parameters = point_;
  // What set it up on other streams must have ended.
  device().synchronize();
  take_(work);
}

Harness::Harness(const device::Device& device, TimingOptions options)
    : Harness(device::Stream(device), options) {}
Harness::Harness(const device::Stream& stream, TimingOptions options)
    : sampler_(std::make_unique<Sampler>(stream, options)) {}
Harness::Harness(Harness&&) noexcept = default;
Harness& Harness::operator=(Harness&&) noexcept = default;
Harness::~Harness() = default;

const device::Device& Harness::device() const { return sampler_->stream.device(); }

const TimingOptions& Harness::options() const { return sampler_->options; }

const Report& Harness::report() const { return sampler_->report; }

void Harness::observe(std::function<void(const Report&)> observer) {
  sampler_->observer = std::move(observer);
}

Measurement Harness::measure(const Work& work) {
  const Work* const only = &work;
  return sampler_->add(sampler_->measure({&only, 1}).front());
}

Measurement Harness::measure(std::string name, SweepPoint parameters,
                             const std::function<double()>& sampleMs) {
  Measurement result{std::move(name), std::move(parameters)};
  result.hot = sampler_->measure(sampleMs, result.warning);
  return sampler_->add(std::move(result));
}

void Harness::runOnce(const Work& work) { sampler_->runOnce(work); }

void Harness::forEachPoint(const std::string& name, const std::vector<Axis>& axes,
                           const std::function<void(const SweepPoint&)>& measureAt) {
  for (const SweepPoint& point : sweep(axes))
    sampler_->notingFailure(name, point, [&] { measureAt(point); });
}

void Harness::run(const Benchmark& benchmark, const Search& search) {
  for (const std::string& name : search.axes) {
    if (hasAxis(benchmark, name)) continue;
    throw InputError(concat(
        benchmark.name, " has no parameter ", name, ". It has: ",
        benchmark.axes.empty() ? "none" : join(benchmark.axes, ", ", std::mem_fn(&Axis::name))));
  }
  const device::DeviceScope scope(device());
  if (!search.axes.empty() && !options().profile) return Variants::search(*this, benchmark, search);
  forEachPoint(benchmark.name, benchmark.axes, [&](const SweepPoint& point) {
    State state(*this, benchmark.name, point, [this](const Work& work) { measure(work); });
    benchmark.body(state);
  });
}

void measureSome(Harness& harness, const std::vector<Benchmark>& benchmarks,
                 const std::vector<std::string>& names, const std::vector<Axis>& axes,
                 const Search& search) {
  std::vector<Benchmark> chosen = names.empty() ? benchmarks : std::vector<Benchmark>();
  for (const std::string& name : names) {
    const size_t before = chosen.size();
    std::ranges::copy_if(benchmarks, std::back_inserter(chosen),
                         [&](const Benchmark& one) { return one.name == name; });
    if (chosen.size() > before) continue;
    throw InputError(concat(harness.device().label(), " has no benchmark '", name,
                            "'. It has: ", join(benchmarks, ", ", std::mem_fn(&Benchmark::name))));
  }
  sweep(axes);  // Refuses an axis that is given twice.
  for (const Axis& given : axes) {
    bool used = false;
    for (Benchmark& benchmark : chosen) {
      const auto own = std::ranges::find(benchmark.axes, given.name, &Axis::name);
      if (own == benchmark.axes.end()) continue;
      *own = given;
      used = true;
    }
    if (!used) throw InputError(concat("None of these benchmarks has a parameter ", given.name));
  }
  const auto isSearched = [&](const Benchmark& benchmark) {
    return std::ranges::all_of(search.axes, std::bind_front(hasAxis, std::cref(benchmark)));
  };
  // With none to search, the first says what it lacks.
  const bool searchesAny = std::ranges::any_of(chosen, isSearched);
  for (const Benchmark& benchmark : chosen)
    harness.run(benchmark, isSearched(benchmark) || !searchesAny ? search : Search());
}

}  // namespace kiln::bench
