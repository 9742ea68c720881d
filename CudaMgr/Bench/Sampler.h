#pragma once

#include <span>

#include "CudaMgr/Bench/CounterReader.h"
#include "CudaMgr/Bench/WorkTimer.h"

namespace kiln::bench {

/// A harness's stream and report, and the sampling of work on it.
class Harness::Sampler {
 public:
  /// Work, with what its runs so far have told.
  struct Subject {
    const Work& work;
    Measurement row;
    WorkTimer::HostTimes times;  ///< Of its shortest run by the host's clock.
  };

  Sampler(device::Stream stream, const TimingOptions& options);

  /// Resets and runs it once, with no gate.
  WorkTimer::HostTimes runOnce(const Work& work);
  /// The same, as its first run.
  Subject begin(const Work& work);
  /// Runs it for that long, which gives its time on the host and the size of its batches.
  void warmUp(Subject& subject, double seconds);
  /// The time of one run, from one sample.
  double sampleMs(const Subject& subject, bool cold);

  /// Warms them up and samples them in turn, so that a drift of the clocks falls on all alike.
  /// Several get their `Measurement::ratio` and verdict against the first.
  std::vector<Measurement> measure(std::span<const Work* const> works);
  /// For what has a clock of its own.
  Timing measure(FunctionRef<double()> sampleMs, std::string& warning);

  Measurement add(Measurement row);
  /// Calls `work`. Where it throws for bad input, a wrong result or a lack of memory or support,
  /// adds a row with that error.
  void notingFailure(const std::string& name, const SweepPoint& point, FunctionRef<void()> work);

  const TimingOptions options;
  std::function<void(const Report&)> observer;
  Report report;

 private:
  std::vector<SampleSeries> collect(size_t count, FunctionRef<double(size_t)> sampleMs,
                                    std::string& warning);
  void findPeaks(const Work& work);
  void finish(Subject& subject, const std::string& throttling);

  WorkTimer timer_;
  std::optional<CounterReader> counters_;
  double peakBytesPerSecond_ = 0;

 public:
  const device::Stream stream;  ///< Last, so that its work ends before the timer's memory goes.
};

}  // namespace kiln::bench
