#include "CudaMgr/Bench/WorkTimer.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <thread>

#include "CudaMgr/Bench/Throttling.h"
#include "CudaMgr/Host/Cpu.h"
#include "CudaMgr/Sizes.h"
#include "CudaMgr/State.h"

namespace kiln::bench {
namespace {

using device::Buffer;

constexpr double kLeastPatienceMs = 3;
constexpr double kMostPatienceMs = 50;
/// How long work has to end once the watchdog has asked it to.
constexpr double kGraceSeconds = 1;
/// The peak is that of a read from main memory. A write may be a little faster, and a cache much.
constexpr double kMostTimesPeak = 2;
constexpr double kMostTimesPeakInCache = 50;

TimingOptions checked(const TimingOptions& options) {
  if (!options.cold && !options.hot) throw InputError("Neither cold nor hot timing is asked for");
  if (options.minSamples == 0 || options.maxSamples < options.minSamples) {
    throw InputError(concat("At least ", options.minSamples, " and at most ", options.maxSamples,
                            " samples are out of range"));
  }
  if (!(options.warmUpSeconds >= 0 && options.maxNoise >= 0 && options.maxSeconds >= 0 &&
        options.watchdogSeconds > 0)) {
    throw InputError("A time or the noise limit is out of range");
  }
  return options;
}

/// Sleeps between looks once `spinMs` have passed.
bool endsWithin(const device::Event& event, double seconds, double spinMs = 0) {
  const Stopwatch watch;
  while (!event.ready()) {
    const double elapsedMs = watch.elapsedMs();
    if (elapsedMs > seconds * 1000) return false;
    if (elapsedMs < spinMs) continue;
    std::this_thread::sleep_for(
        std::chrono::duration<double, std::milli>(std::clamp(elapsedMs / 64, 0.02, 5.0)));
  }
  return true;
}

}  // namespace

double uncertaintyOf(const Timing& timing) {
  return timing.samples == 0 ? 0 : 2 * timing.spread / std::sqrt(timing.samples);
}

void addWarning(Measurement& row, const std::string& warning) {
  row.warning += concat(row.warning.empty() || warning.empty() ? "" : ". ", warning);
}

bool SampleSeries::enough() const {
  if (samples_.size() < options_.minSamples) return false;
  return samples_.size() >= options_.maxSamples ||
         watch_.elapsedMs() > options_.maxSeconds * 1000 ||
         uncertaintyOf(timing()) <= options_.maxNoise;
}

WorkTimer::WorkTimer(const device::Device& device, const TimingOptions& options)
    : device_(device),
      options_(checked(options)),
      probes_(device),
      gate_(probes_.kernel("gate")),
      read_(probes_.kernel("readAll")),
      opened_(Buffer::allocate(device, sizeof(uint64_t), device::MemoryKind::Pinned)),
      sink_(Buffer::allocate(device, sizeof(uint32_t))) {
  opened_.hostSpan<uint64_t>()[0] = ticket_;
}

void WorkTimer::flushCache(const device::Stream& stream) {
  if (flushed_.size() == 0) {
    const size_t bytes = std::max<size_t>(4 * device_.info().cacheBytes, 16 * device::kMiB);
    flushed_ = filledBuffer(device_, std::min(bytes, largeBufferBytes(device_)));
  }
  read_->launch({.stream = &stream}, {flushed_, uint64_t{flushed_.size()}, sink_});
}

double WorkTimer::timeMs(const device::Stream& stream, FunctionRef<void()> queueWork,
                         const std::function<void()>& stop, double callMs) {
  if (!clockMs_ && device::isGpu(device_)) {
    std::vector<double> samples(std::min(options_.maxSamples, 5U) * 5);
    for (double& sample : samples) sample = betweenEventsMs(stream, [] {}, {}, 0);
    clockMs_ = Timing::of(samples).medianMs;
  }
  constexpr double kNanosecond = 1e-6;
  return std::max(betweenEventsMs(stream, queueWork, stop, callMs) - clockMs_.value_or(0),
                  kNanosecond);
}

WorkTimer::HostTimes WorkTimer::timeOnHost(const device::Stream& stream,
                                           FunctionRef<void()> queueWork,
                                           const std::function<void()>& stop) const {
  await(stream, stream.record(), stop);
  const Stopwatch watch;
  queueWork();
  HostTimes times{watch.elapsedMs()};
  await(stream, stream.record(), stop);
  times.wholeMs = watch.elapsedMs();
  stream.synchronize();  // For what a task of the host threw.
  return times;
}

double WorkTimer::betweenEventsMs(const device::Stream& stream, FunctionRef<void()> queueWork,
                                  const std::function<void()>& stop, double callMs) {
  if (!device::isImmediate(stream)) {
    const double patienceMs = std::min(kLeastPatienceMs + 2 * callMs, kMostPatienceMs);
    gate_->launch({.grid = {1}, .block = {1}, .stream = &stream},
                  {opened_, ++ticket_, static_cast<uint64_t>(patienceMs * 1e6)});
  }
  const device::Event start = stream.record();
  queueWork();
  const device::Event end = stream.record();
  std::atomic_ref(opened_.hostSpan<uint64_t>()[0]).store(ticket_);
  await(stream, end, stop);
  stream.synchronize();  // For what a task of the host threw.
  return end.millisecondsSince(start);
}

void WorkTimer::await(const device::Stream& stream, const device::Event& end,
                      const std::function<void()>& stop) const {
  // On the CPU the work needs every core.
  if (endsWithin(end, options_.watchdogSeconds, device::isGpu(device_) ? 20 : 0)) return;
  if (stop) stop();
  const std::string late = concat("The watchdog fired: one sample took more than ",
                                  formatTime(options_.watchdogSeconds * 1000));
  if (endsWithin(end, kGraceSeconds)) throw TimeoutError(late);
  // Dropping the stream would wait for ever.
  [[maybe_unused]] const auto* const leaked = new device::Stream(stream);
  throw TimeoutError(late +
                     ", and the work did not stop when asked. A kernel that polls "
                     "kiln/device/Stop.cuh would");
}

std::string WorkTimer::throttleWarning() const {
  const std::string reasons = device::isGpu(device_) ? throttleReasons(device_.info()) : "";
  return reasons.empty() ? "" : "The GPU was throttled by " + reasons;
}

void WorkTimer::warnOfImpossibleRate(Measurement& row, double peakBytesPerSecond) const {
  const auto timesPeak = [&](const std::optional<Timing>& timing) {
    return timing ? static_cast<double>(row.bytes) / timing->medianMs * 1000 / peakBytesPerSecond
                  : 0;
  };
  const bool mayBeCached = !row.crossesBus && row.bytes <= 2 * device_.info().cacheBytes;
  const double hotLimit = mayBeCached ? kMostTimesPeakInCache : kMostTimesPeak;
  if (!(timesPeak(row.cold) > kMostTimesPeak || timesPeak(row.hot) > hotLimit)) return;
  addWarning(row,
             "The rate is more than the memory can give, so the work moves fewer bytes "
             "than it states. Check those, and the grid");
}

double WorkTimer::bestMs(const device::Stream& stream, FunctionRef<void()> queueWork) {
  double best = HUGE_VAL;
  for (unsigned run = 0; run < std::clamp(options_.minSamples, 2U, 10U); ++run) {
    best = std::min(best, timeMs(stream, queueWork));
  }
  return best;
}

double WorkTimer::peakBytesPerSecond(const device::Stream& stream) {
  const Buffer data = filledBuffer(device_, largeBufferBytes(device_));
  const auto read = [&] {
    read_->launch({.stream = &stream}, {data, uint64_t{data.size()}, sink_});
  };
  return static_cast<double>(data.size()) / bestMs(stream, read) * 1000;
}

double WorkTimer::peakFlopsPerSecond(const device::Stream& stream) {
  if (!device::isGpu(device_)) return 0;
  constexpr unsigned kRounds = 256;
  constexpr double kFlopsPerRound = 2 * 256;
  const auto kernel = probes_.kernel("multiplyAdd");
  const device::Occupancy shape = kernel->occupancy();
  const auto compute = [&] { kernel->launch({.stream = &stream}, {kRounds, 0.5F, sink_}); };
  return kFlopsPerRound * kRounds * shape.blockSize * shape.residentBlocks /
         bestMs(stream, compute) * 1000;
}

}  // namespace kiln::bench
