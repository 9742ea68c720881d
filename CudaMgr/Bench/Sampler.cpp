#include "CudaMgr/Bench/Sampler.h"

#include <nvtx3/nvToolsExt.h>

#include <algorithm>
#include <boost/scope/scope_exit.hpp>
#include <cmath>

#include "CudaMgr/State.h"

namespace kiln::bench {
namespace {

/// A batch lasts about this long, but has no more runs than the host can queue behind the gate.
constexpr double kBatchMs = 2;
constexpr double kLargestBatch = 128;
/// Asking about throttling takes the driver a while.
constexpr double kThrottleIntervalMs = 50;

/// By the ratios of neighbouring samples, from which a slow drift cancels.
void judge(Measurement& row, const SampleSeries& own, const SampleSeries& baseline) {
  constexpr double kLeastDifference = 0.005;
  std::vector<double> ratios = own.samples();
  for (size_t i = 0; i < ratios.size(); ++i) ratios[i] /= baseline.samples()[i];
  const Timing ratio = Timing::of(std::move(ratios));
  row.ratio = ratio.medianMs;
  using enum Measurement::Verdict;
  const bool differs =
      std::abs(row.ratio - 1) > std::max(uncertaintyOf(ratio) * row.ratio, kLeastDifference);
  row.verdict = &own == &baseline ? Baseline : !differs ? Same : row.ratio < 1 ? Faster : Slower;
}

}  // namespace

Harness::Sampler::Sampler(device::Stream stream, const TimingOptions& options)
    : options(options),
      report{stream.device().label()},
      timer_(stream.device(), options),
      stream(std::move(stream)) {
  if (options.counters && options.profile) {
    throw InputError("The hardware counters are either Kiln's to read or a profiler's, not both");
  }
  if (options.counters) counters_.emplace(this->stream.device());
}

WorkTimer::HostTimes Harness::Sampler::runOnce(const Work& work) {
  if (!work.run) throw InputError("There is no work to time");
  if (work.reset) work.reset(stream);
  const boost::scope::scope_exit range([] { nvtxRangePop(); }, options.profile);
  if (range.active()) nvtxRangePushA((work.name + ' ' + work.parameters.label()).c_str());
  return timer_.timeOnHost(stream, [&] { work.run(stream); }, work.stop);
}

Harness::Sampler::Subject Harness::Sampler::begin(const Work& work) {
  Subject subject{work,
                  {.name = work.name,
                   .parameters = work.parameters,
                   .bytes = work.bytes,
                   .items = work.items,
                   .crossesBus = work.crossesBus,
                   .kernel = work.kernel,
                   .warning = work.warning,
                   .flops = work.flops}};
  subject.times = runOnce(work);
  return subject;
}

void Harness::Sampler::warmUp(Subject& subject, double seconds) {
  std::vector<double> hostMs;
  for (const Stopwatch watch;
       seconds > 0 && (hostMs.empty() || watch.elapsedMs() < seconds * 1000);) {
    const WorkTimer::HostTimes times = runOnce(subject.work);
    hostMs.push_back(times.wholeMs);
    if (times.wholeMs < subject.times.wholeMs) subject.times = times;
  }
  if (!hostMs.empty()) subject.row.host = Timing::of(std::move(hostMs));
  if (options.hot && !subject.work.reset) {
    subject.row.batch =
        static_cast<unsigned>(std::clamp(kBatchMs / subject.times.wholeMs, 1.0, kLargestBatch));
  }
}

double Harness::Sampler::sampleMs(const Subject& subject, bool cold) {
  const Work& work = subject.work;
  const unsigned runs = cold ? 1 : subject.row.batch;
  if (work.reset) work.reset(stream);
  if (cold) timer_.flushCache(stream);
  const auto queueRuns = [&] {
    for (unsigned run = 0; run < runs; ++run) work.run(stream);
  };
  return timer_.timeMs(stream, queueRuns, work.stop, subject.times.callMs * runs) / runs;
}

std::vector<SampleSeries> Harness::Sampler::collect(size_t count,
                                                    FunctionRef<double(size_t)> sampleMs,
                                                    std::string& warning) {
  TimingOptions shared = options;
  shared.maxSeconds *= static_cast<double>(count);
  std::vector series(count, SampleSeries(shared));
  Stopwatch sinceAsked;
  for (size_t round = 0, enough = 0; enough < count; ++round) {
    // Each round begins with another, so that none always follows the same.
    for (size_t i = round; i < round + count; ++i) series[i % count].add(sampleMs(i % count));
    enough = std::ranges::count_if(series, &SampleSeries::enough);
    if (warning.empty() && (enough == count || sinceAsked.elapsedMs() > kThrottleIntervalMs)) {
      warning = timer_.throttleWarning();
      sinceAsked = {};
    }
  }
  return series;
}

void Harness::Sampler::findPeaks(const Work& work) {
  if (work.bytes != 0 || (work.flops != 0 && counters_)) {
    if (peakBytesPerSecond_ == 0) peakBytesPerSecond_ = timer_.peakBytesPerSecond(stream);
    if (!work.crossesBus) report.peakBytesPerSecond = peakBytesPerSecond_;
  }
  if (work.flops != 0 && report.peakFlopsPerSecond == 0)
    report.peakFlopsPerSecond = timer_.peakFlopsPerSecond(stream);
}

std::vector<Measurement> Harness::Sampler::measure(std::span<const Work* const> works) {
  if (options.profile) return {begin(*works.front()).row};
  std::vector<Subject> subjects;
  for (const Work* work : works) {
    findPeaks(*work);
    warmUp(subjects.emplace_back(begin(*work)), options.warmUpSeconds);
  }
  std::string throttling;
  for (const bool cold : {true, false}) {
    if (!(cold ? options.cold : options.hot)) continue;
    const auto series =
        collect(subjects.size(), [&](size_t i) { return sampleMs(subjects[i], cold); }, throttling);
    for (size_t i = 0; i < subjects.size(); ++i) {
      (cold ? subjects[i].row.cold : subjects[i].row.hot) = series[i].timing();
      if (subjects.size() > 1 && cold == options.cold) judge(subjects[i].row, series[i], series[0]);
    }
  }
  std::vector<Measurement> rows;
  for (Subject& subject : subjects) {
    finish(subject, throttling);
    rows.push_back(std::move(subject.row));
  }
  return rows;
}

void Harness::Sampler::finish(Subject& subject, const std::string& throttling) {
  constexpr double kShortestKernelMs = 2e-4;
  constexpr unsigned kSamplesToBeSure = 10;
  const Work& work = subject.work;
  Measurement& row = subject.row;
  addWarning(row, throttling);
  const Timing& timing = row.hot ? *row.hot : *row.cold;
  if (device::isGpu(stream.device()) && timing.medianMs < kShortestKernelMs &&
      timing.samples >= kSamplesToBeSure) {
    addWarning(row, "No work reached the stream that is timed. Launch on that one");
  } else if (work.bytes != 0) {
    timer_.warnOfImpossibleRate(row, peakBytesPerSecond_);
  }
  if (!counters_) return;
  constexpr size_t kCountedRuns = 5;
  row.counters = medianOf(counters_->read(kCountedRuns, [&](CounterReader::CountRange count) {
    for (size_t run = 0; run < kCountedRuns; ++run) {
      if (work.reset) work.reset(stream);
      if (options.cold) timer_.flushCache(stream);
      count([&] { work.run(stream); });
    }
  }));
}

Timing Harness::Sampler::measure(FunctionRef<double()> sampleMs, std::string& warning) {
  const double firstMs = sampleMs();
  if (options.profile) return Timing::of({firstMs});
  for (const Stopwatch watch; watch.elapsedMs() < options.warmUpSeconds * 1000;) sampleMs();
  return collect(1, [&](size_t) { return sampleMs(); }, warning).front().timing();
}

Measurement Harness::Sampler::add(Measurement row) {
  report.measurements.push_back(row);
  if (observer) observer(report);
  return row;
}

void Harness::Sampler::notingFailure(const std::string& name, const SweepPoint& point,
                                     FunctionRef<void()> work) {
  try {
    work();
  } catch (const InterruptedError&) {
    throw;
  } catch (const DeviceError&) {
    throw;
  } catch (const Error& error) {
    add({.name = name, .parameters = point, .error = error.what()});
  }
}

}  // namespace kiln::bench
