#include "Tools/Harness/HarnessOptions.h"

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdlib>

#include "Tools/Cli/Console.h"
#include "Tools/Results/Strings.h"

namespace kiln::tools {
namespace {

/// The first Ctrl-C ends a sweep after the point that it is at, and a second one the process.
void endSweepAtCtrlC(bench::Harness& harness) {
  static std::atomic<bool> pressed;
  struct sigaction action{};
  action.sa_handler = [](int) { pressed = true; };
  action.sa_flags = SA_RESETHAND | SA_RESTART;
  sigaction(SIGINT, &action, nullptr);
  harness.observe([](const bench::Report&) {
    if (pressed) throw InterruptedError("Interrupted");
  });
}

}  // namespace

bench::Axis axisOf(const std::string& text) {
  try {
    return bench::Axis::parse(text);
  } catch (const InputError& error) {
    throw UsageError(error.what());
  }
}

void HarnessOptions::addTo(Options& options) {
  const auto sweeping = [this](const std::string& prefix) {
    return [this, prefix](const std::string& value) {
      axes.push_back(axisOf(prefix + value));
      return true;
    };
  };
  const auto searching = [this](bench::Search::Kind kind) {
    return [this, kind](const std::string& value) {
      if (!search.axes.empty() && search.kind != kind)
        throw UsageError("Give --tune or --versus, not both");
      search.kind = kind;
      for (std::string& name : split(value, ',')) search.axes.push_back(std::move(name));
      return std::ranges::count(search.axes, "") == 0;
    };
  };
  const auto tolerance = [this](const std::string& value) {
    return readWholeNumber(value, search.tolerance) && search.tolerance >= 0;
  };
  options.custom("sweep", "NAME=LIST", sweeping(""), "Such as n=1,5 or n=1Ki..1Mi:x4");
  options.custom("size", "LIST", sweeping("size="), "Short for --sweep size=LIST");
  options.custom("block", "LIST", sweeping("block="), "Block sizes to sweep");
  options.custom("tune", "NAMES", searching(bench::Search::Kind::Tune),
                 "Find the best values of these parameters, such as block,TILE");
  options.custom("versus", "NAMES", searching(bench::Search::Kind::Compare),
                 "Compare their values, with the samples interleaved");
  options.custom("tolerance", "X", tolerance, "For floats that are checked; 1e-5 by default");

  options.choice("cache", "both|cold|hot", cache_, "With the cache flushed, without, or both");
  options.count("samples", 1, samples_, "Take just this many samples");
  options.count("min-samples", 1, timing_.minSamples, "10 by default");
  options.percent("max-noise", timing_.maxNoise, "Stop once the median is this sure; 0.5");
  options.seconds("max-time", timing_.maxSeconds, "Or after this long; 1 by default");
  options.seconds("warm-up", timing_.warmUpSeconds, "0.02 by default");
  options.flag("counters", timing_.counters, "Also read the GPU's hardware counters");
  options.flag("profile", timing_.profile, "Run each point once and time nothing, for Nsight");

  options.choice("format", "table|csv|json", format_, "What to print");
  options.text("json", "FILE", jsonFile_, "Also write JSON, which `kiln bench compare` reads");
  options.text("csv", "FILE", csvFile_, "Also write CSV");
  options.text("svg", "FILE", svgFile_, "Also draw a plot");
  options.text("roofline", "FILE", rooflineFile_, "Also draw a roofline, of work with flops");
}

bench::TimingOptions HarnessOptions::timing(double watchdogSeconds) const {
  bench::TimingOptions timing = timing_;
  timing.cold = cache_ != "hot";
  timing.hot = cache_ != "cold";
  timing.maxSamples = std::max(timing.maxSamples, timing.minSamples);
  if (samples_ != 0) timing.minSamples = timing.maxSamples = samples_;
  constexpr double kUnderProfilerSeconds = 3600;  // It replays each kernel many times.
  if (timing.profile) timing.watchdogSeconds = kUnderProfilerSeconds;
  if (watchdogSeconds > 0) timing.watchdogSeconds = watchdogSeconds;
  return timing;
}

ExitStatus HarnessOptions::run(bench::Harness& harness,
                               const std::function<void()>& measure) const {
  endSweepAtCtrlC(harness);
  try {
    measure();
  } catch (const TimeoutError& error) {
    if (!harness.report().measurements.empty()) conclude(harness.report());
    printError(error);
    std::_Exit(kTimedOut);  // The kernel may be running still, and a destructor would wait.
  } catch (const Error&) {
    if (!harness.report().measurements.empty()) conclude(harness.report());
    throw;
  }
  return conclude(harness.report());
}

ExitStatus HarnessOptions::conclude(const bench::Report& report) const {
  print(format_ == "json" ? report.json() : format_ == "csv" ? report.csv() : report.table());
  if (!jsonFile_.empty()) writeFile(jsonFile_, report.json());
  if (!csvFile_.empty()) writeFile(csvFile_, report.csv());
  if (!svgFile_.empty()) writeFile(svgFile_, report.svg());
  if (!rooflineFile_.empty()) writeFile(rooflineFile_, report.roofline());
  using enum bench::Measurement::Verdict;
  const bool hasBest =
      std::ranges::count(report.measurements, Best, &bench::Measurement::verdict) != 0;
  const auto failed =
      std::ranges::count_if(report.measurements, [&](const bench::Measurement& row) {
        return !row.error.empty() && !(hasBest && row.verdict == Dropped);
      });
  if (failed == 0) return kDone;
  printNote(formatted("kiln: %td of %zu measurements failed", failed, report.measurements.size()));
  return kFailed;
}

}  // namespace kiln::tools
