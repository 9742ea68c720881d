#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "kiln/bench/Report.h"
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

  /// Launches of `kernel`, which must outlive the result, as must borrowed arguments.
  static Work launching(device::DeviceKernel& kernel, device::LaunchOptions options,
                        std::vector<device::Argument> arguments);
};

/// Times work on one device by that device's clock, and collects a report. The stream is held back
/// until a sample's work is queued, so the host's cost of launching is not counted. For one thread
/// at a time.
class Harness {
 public:
  /// @throws InputError  An option is out of range.
  explicit Harness(const device::Device& device, TimingOptions options = {});
  Harness(Harness&&) noexcept;
  Harness& operator=(Harness&&) noexcept;
  ~Harness();

  const device::Device& device() const;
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

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace kiln::bench
