#include "kiln/bench/Harness.h"

#include <algorithm>

#include "CudaMgr/Bench/WorkTimer.h"
#include "CudaMgr/State.h"

namespace kiln::bench {
namespace {

/// A batch lasts about this long, but has no more runs than the host can queue behind the gate.
constexpr double kBatchMs = 2;
constexpr double kLargestBatch = 128;
/// Asking about throttling takes the driver a while.
constexpr double kThrottleIntervalMs = 50;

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

struct Harness::State {
  State(const device::Device& device, const TimingOptions& options)
      : options(options), timer(device, options), report{device.label()}, stream(device) {}

  double sampleMs(const Work& work, bool cold, unsigned runs) {
    if (!work.run) throw InputError("There is no work to time");
    if (work.reset) work.reset(stream);
    if (cold) timer.flushCache(stream);
    const auto queueRuns = [&] {
      for (unsigned run = 0; run < runs; ++run) work.run(stream);
    };
    return timer.timeMs(stream, queueRuns, work.stop) / runs;
  }

  /// Returns the shortest time that it saw.
  double warmUp(FunctionRef<double()> sampleMs) const {
    double shortest = sampleMs();
    for (const Stopwatch watch; watch.elapsedMs() < options.warmUpSeconds * 1000;) {
      shortest = std::min(shortest, sampleMs());
    }
    return shortest;
  }

  Timing collect(FunctionRef<double()> sampleMs, std::string& warning) const {
    SampleSeries series(options);
    Stopwatch sinceAsked;
    for (bool done = false; !done;) {
      series.add(sampleMs());
      done = series.enough();
      if (warning.empty() && (done || sinceAsked.elapsedMs() > kThrottleIntervalMs)) {
        warning = timer.throttleWarning();
        sinceAsked = {};
      }
    }
    return series.timing();
  }

  Measurement add(Measurement row) {
    report.measurements.push_back(row);
    if (observer) observer(report);
    return row;
  }

  const TimingOptions options;
  std::function<void(const Report&)> observer;
  WorkTimer timer;
  double peak = 0;  ///< In bytes a second, once some work has stated its bytes.
  Report report;
  const device::Stream stream;  ///< Last, so that its work ends before the timer's memory goes.
};

Harness::Harness(const device::Device& device, TimingOptions options)
    : state_(std::make_unique<State>(device, options)) {}
Harness::Harness(Harness&&) noexcept = default;
Harness& Harness::operator=(Harness&&) noexcept = default;
Harness::~Harness() = default;

const device::Device& Harness::device() const { return state_->stream.device(); }

const Report& Harness::report() const { return state_->report; }

void Harness::observe(std::function<void(const Report&)> observer) {
  state_->observer = std::move(observer);
}

Measurement Harness::measure(const Work& work) {
  State& state = *state_;
  if (work.bytes != 0) {
    if (state.peak == 0) state.peak = state.timer.peakBytesPerSecond(state.stream);
    if (!work.crossesBus) state.report.peakBytesPerSecond = state.peak;
  }
  Measurement result{.name = work.name,
                     .parameters = work.parameters,
                     .bytes = work.bytes,
                     .items = work.items,
                     .crossesBus = work.crossesBus,
                     .kernel = work.kernel};
  const double roughMs = state.warmUp([&] { return state.sampleMs(work, false, 1); });
  if (state.options.cold) {
    result.cold = state.collect([&] { return state.sampleMs(work, true, 1); }, result.warning);
  }
  if (state.options.hot) {
    if (!work.reset) {
      result.batch = static_cast<unsigned>(std::clamp(kBatchMs / roughMs, 1.0, kLargestBatch));
    }
    result.hot =
        state.collect([&] { return state.sampleMs(work, false, result.batch); }, result.warning);
  }
  if (work.bytes != 0) state.timer.warnOfImpossibleRate(result, state.peak);
  return state.add(std::move(result));
}

Measurement Harness::measure(std::string name, SweepPoint parameters,
                             const std::function<double()>& sampleMs) {
  Measurement result{std::move(name), std::move(parameters)};
  state_->warmUp(sampleMs);
  result.hot = state_->collect(sampleMs, result.warning);
  return state_->add(std::move(result));
}

void Harness::runOnce(const Work& work) { state_->sampleMs(work, false, 1); }

void Harness::forEachPoint(const std::string& name, const std::vector<Axis>& axes,
                           const std::function<void(const SweepPoint&)>& measureAt) {
  for (const SweepPoint& point : sweep(axes)) {
    try {
      measureAt(point);
    } catch (const InterruptedError&) {
      throw;
    } catch (const DeviceError&) {
      throw;
    } catch (const Error& error) {
      state_->add({.name = name, .parameters = point, .error = error.what()});
    }
  }
}

}  // namespace kiln::bench
