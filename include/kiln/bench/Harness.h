#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "kiln/bench/Report.h"
#include "kiln/device/Compare.h"
#include "kiln/device/DeviceKernel.h"

namespace kiln::bench {

struct TimingOptions {
  bool cold = true;
  bool hot = true;
  double warmUpSeconds = 0.02;  ///< At least one run.

  /// Sampling goes on to `minSamples`, and then until the median is known to within `maxNoise` of
  /// itself, or `maxSeconds` have passed, or there are `maxSamples`.
  unsigned minSamples = 10;
  unsigned maxSamples = 2000;
  double maxNoise = 0.005;
  double maxSeconds = 1;

  double watchdogSeconds = 10;  ///< For one sample.

  /// Also reads a GPU's hardware counters through CUPTI, in a few more runs: cold if `cold` is set.
  bool counters = false;
  /// Runs each piece of work just once, and times nothing: for a profiler such as Nsight.
  bool profile = false;
};

/// Anything that can be queued on a stream.
struct Work {
  using Step = std::function<void(const device::Stream&)>;

  std::string name;
  SweepPoint parameters;
  Step run;
  /// Optional: restores what `run` changes, before each run and outside its time. Runs are then not
  /// batched.
  Step reset;
  /// Optional: asks running work to end, for the watchdog.
  std::function<void()> stop;

  uint64_t bytes = 0;  ///< See `Measurement` for these.
  uint64_t items = 0;
  bool crossesBus = false;
  std::optional<KernelUse> kernel;
  uint64_t flops = 0;
  std::string warning;

  /// What all variants of a `Search` must agree on. Each is overwritten before the run that is
  /// checked, so one that the work also reads needs `reset`.
  std::vector<device::Elements> outputs;

  /// Launches of `kernel`, which must outlive the result, as must borrowed arguments.
  static Work launching(device::DeviceKernel& kernel, device::LaunchOptions options,
                        std::vector<device::Argument> arguments);
};

class Harness;

/// One point of a sweep, as the body of a benchmark sees it.
class State {
 public:
  const device::Device& device() const;
  const SweepPoint& point() const { return point_; }
  /// See `SweepPoint::number`.
  int64_t number(std::string_view expression) const { return point_.number(expression); }
  /// @throws InputError  There is no such parameter.
  const std::string& text(std::string_view parameter) const;

  /// Times the work, under the benchmark's name and this point. Call it once, or not at all to
  /// leave the point out.
  void measure(Work work);

  Harness& harness() const { return harness_; }

  /// For Kiln's own use.
  State(Harness& harness, std::string name, SweepPoint point, std::function<void(const Work&)> take)
      : harness_(harness),
        name_(std::move(name)),
        point_(std::move(point)),
        take_(std::move(take)) {}

 private:
  Harness& harness_;
  std::string name_;
  SweepPoint point_;
  std::function<void(const Work&)> take_;
};

struct Benchmark {
  std::string name;
  std::vector<Axis> axes;
  /// Sets one point up, and calls `State::measure`. In a search it may be called twice for a point,
  /// and for another point while `measure` runs.
  std::function<void(State&)> body;
};

/// Makes some axes variants of one computation. They are judged apart at each point of the other
/// axes, by the cold time if there is one. The `Work::outputs` of each must be those of the first.
struct Search {
  enum class Kind : uint8_t {
    Compare,  ///< Times all with their samples interleaved, against the first.
    Tune,     ///< Drops the slow ones after a few samples, and does that with the best few.
  };
  Kind kind = Kind::Compare;
  std::vector<std::string> axes;  ///< With none, it is a plain sweep.
  double tolerance = 1e-5;        ///< See `Comparer::compare`.
};

/// Times work on one device by that device's clock, and collects a report. The stream is held back
/// until a sample's work is queued, so the host's cost of launching is not counted, and nor is the
/// clock's own. For one thread at a time.
class Harness {
 public:
  /// @throws InputError  An option is out of range.
  explicit Harness(const device::Device& device, TimingOptions options = {});
  /// The same on a stream of the caller's choice, such as `Device::ambientStream`.
  explicit Harness(const device::Stream& stream, TimingOptions options = {});
  Harness(Harness&&) noexcept;
  Harness& operator=(Harness&&) noexcept;
  ~Harness();

  const device::Device& device() const;
  const TimingOptions& options() const;
  const Report& report() const;
  /// `observer` is called after each new row of the report. It may throw `InterruptedError` to end
  /// a sweep.
  void observe(std::function<void(const Report&)> observer);

  /// Warms up, takes cold and hot samples, and adds the outcome to the report.
  /// @throws TimeoutError  The watchdog fired. If `stop` did not end the work, it is still running:
  ///                       the harness is then unusable, and only `_Exit` is sure not to wait.
  Measurement measure(const Work& work);

  /// The same for what has a clock of its own. `sampleMs` gives the hot samples.
  Measurement measure(std::string name, SweepPoint parameters,
                      const std::function<double()>& sampleMs);

  /// Resets and runs `work` once under the watchdog, and waits: for checking its output.
  void runOnce(const Work& work);

  /// Calls `measureAt` for each point. Where it throws for bad input, a wrong result or a lack of
  /// memory or support, the report gets a row with that error, and the sweep goes on.
  void forEachPoint(const std::string& name, const std::vector<Axis>& axes,
                    const std::function<void(const SweepPoint&)>& measureAt);

  /// The same for a benchmark, with its device's context current.
  /// @throws InputError  The search names an axis that the benchmark lacks.
  void run(const Benchmark& benchmark, const Search& search = {});

 private:
  class Sampler;
  class Variants;
  std::unique_ptr<Sampler> sampler_;
};

}  // namespace kiln::bench
