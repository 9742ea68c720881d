#pragma once

#include "CudaMgr/Bench/Probes.h"
#include "Shared/FunctionRef.h"
#include "Shared/Stopwatch.h"
#include "kiln/bench/Harness.h"

namespace kiln::bench {

/// Decides when there are enough samples; see `TimingOptions`.
class SampleSeries {
 public:
  explicit SampleSeries(const TimingOptions& options) : options_(options) {}

  void add(double milliseconds) { samples_.push_back(milliseconds); }
  bool enough() const;
  Timing timing() const { return Timing::of(samples_); }
  const std::vector<double>& samples() const { return samples_; }

 private:
  TimingOptions options_;
  Stopwatch watch_;
  std::vector<double> samples_;
};

/// How far the true median may be from this one, as a share of it: about a 95% interval.
double uncertaintyOf(const Timing& timing);

/// Appends a sentence, unless it is empty.
void addWarning(Measurement& row, const std::string& warning);

/// Takes single samples on the streams of one device.
class WorkTimer {
 public:
  /// @throws InputError  An option is out of range.
  WorkTimer(const device::Device& device, const TimingOptions& options);

  /// Queues a read that leaves the last-level cache full of other, unwritten lines. A fill would
  /// leave their write-back to the work that is timed.
  void flushCache(const device::Stream& stream);

  /// The time of what `queueWork` queues, less that of the clock itself. A gate holds the stream
  /// meanwhile, though not for much longer than `callMs`, so `queueWork` may also wait.
  /// @throws TimeoutError  See `Harness::measure`.
  double timeMs(const device::Stream& stream, FunctionRef<void()> queueWork,
                const std::function<void()>& stop = {}, double callMs = 0);

  struct HostTimes {
    double callMs = 0;  ///< Until `queueWork` has returned.
    double wholeMs = 0;
  };
  /// The same with no gate, by the host's clock.
  HostTimes timeOnHost(const device::Stream& stream, FunctionRef<void()> queueWork,
                       const std::function<void()>& stop) const;

  /// Why the GPU runs below its clock rate at this moment; empty if it does not, or cannot tell.
  std::string throttleWarning() const;

  /// Adds to the row's warning if its bytes cannot have moved in its time.
  void warnOfImpossibleRate(Measurement& row, double peakBytesPerSecond) const;

  /// The rate of a large read.
  double peakBytesPerSecond(const device::Stream& stream);
  /// The rate of fp32 multiply-adds, which count twice; 0 on the CPU.
  double peakFlopsPerSecond(const device::Stream& stream);

 private:
  double betweenEventsMs(const device::Stream& stream, FunctionRef<void()> queueWork,
                         const std::function<void()>& stop, double callMs);
  double bestMs(const device::Stream& stream, FunctionRef<void()> queueWork);
  void await(const device::Stream& stream, const device::Event& end,
             const std::function<void()>& stop) const;

  const device::Device device_;
  const TimingOptions options_;
  Probes probes_;
  std::unique_ptr<device::DeviceKernel> gate_;
  std::unique_ptr<device::DeviceKernel> read_;
  device::Buffer opened_;
  device::Buffer sink_;
  device::Buffer flushed_;
  uint64_t ticket_ = 0;
  std::optional<double> clockMs_;  ///< Between two events with no work.
};

}  // namespace kiln::bench
