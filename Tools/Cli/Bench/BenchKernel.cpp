#include <algorithm>
#include <atomic>
#include <charconv>
#include <csignal>
#include <cstdlib>

#include "Tools/Cli/Commands.h"
#include "Tools/Cli/Console.h"
#include "Tools/Cli/SessionSetup.h"
#include "Tools/Results/Strings.h"
#include "kiln/bench/Workloads.h"

namespace kiln::tools {
namespace {

constexpr const char* kUsage =
    "kiln bench kernel [NAME...] [OPTION...]\n"
    "       kiln bench kernel FILE [KERNEL] --arg ARG... [OPTION...]\n"
    "       kiln bench kernel --sql QUERY --data DIR [OPTION...]\n\n"
    "Times the built-in set (read, copy, gather, atomics, pack, validate, transfers, launch,\n"
    "interrupt), a kernel of a PTX, cubin, fatbin or .cu file, or the pipelines of a query.";

template <typename Number>
bool readNumber(std::string_view text, Number& number) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size();
}

bench::Axis axisOf(const std::string& text) {
  try {
    return bench::Axis::parse(text);
  } catch (const InputError& error) {
    throw UsageError(error.what());
  }
}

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

class KernelBenchmark {
 public:
  /// False if it only had to show the help.
  bool parse(Arguments arguments) {
    Options options(kUsage);
    options.positional(names_, arguments.size());
    addWorkloadOptions(options);
    addTimingOptions(options);
    options.choice("format", "table|csv|json", format_, "What to print");
    options.text("json", "FILE", jsonFile_, "Also write JSON, which `kiln bench compare` reads");
    options.text("csv", "FILE", csvFile_, "Also write CSV");
    options.text("svg", "FILE", svgFile_, "Also draw a plot");
    setup_.addTo(options);
    if (!options.parse(arguments)) return false;

    timing_.cold = cache_ != "hot";
    timing_.hot = cache_ != "cold";
    timing_.maxSamples = std::max(timing_.maxSamples, timing_.minSamples);
    if (samples_ != 0) timing_.minSamples = timing_.maxSamples = samples_;
    if (setup_.timeoutSeconds > 0) timing_.watchdogSeconds = setup_.timeoutSeconds;
    checkUsage();
    return true;
  }

  ExitStatus run() {
    if (timesQuery()) {
      Session session = setup_.open();
      return conclude(session.benchmark(sqlFile_.empty() ? sql_ : readFile(sqlFile_), timing_));
    }
    bench::Harness harness(openDevice(), timing_);
    endSweepAtCtrlC(harness);
    try {
      measure(harness);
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

 private:
  bool timesQuery() const { return !sql_.empty() || !sqlFile_.empty(); }
  bool timesFile() const {
    return !names_.empty() && names_.front().find_first_of("./") != std::string::npos;
  }

  void addWorkloadOptions(Options& options) {
    const auto sweeping = [](std::vector<bench::Axis>& axes, const std::string& prefix) {
      return [&axes, prefix](const std::string& value) {
        axes.push_back(axisOf(prefix + value));
        return true;
      };
    };
    const auto define = [this](const std::string& value) {
      kernel_.defines.push_back(
          axisOf(value.find('=') == std::string::npos ? value + "=1" : value));
      return true;
    };
    const auto expect = [this](const std::string& value) {
      const size_t equals = std::min(value.find('='), value.size());
      unsigned number = 0;
      return readNumber(value.substr(0, equals), number) && equals + 1 < value.size() &&
             kernel_.expected.emplace(number, value.substr(equals + 1)).second;
    };
    const auto tolerance = [this](const std::string& value) {
      return readNumber(value, kernel_.tolerance) && kernel_.tolerance >= 0;
    };
    const auto seed = [this](const std::string& value) { return readNumber(value, kernel_.seed); };
    options.custom("sweep", "NAME=LIST", sweeping(axes_, ""), "Such as n=1,5 or n=1Ki..1Mi:x4");
    options.custom("size", "LIST", sweeping(axes_, "size="), "Short for --sweep size=LIST");
    options.custom("block", "LIST", sweeping(axes_, "block="), "Block sizes to sweep");
    options.text("sql", "QUERY", sql_, "Time this query's pipelines");
    options.text("file,f", "FILE", sqlFile_, "The same for the query in a file");
    options.texts("arg", "ARG", kernel_.arguments,
                  "The next argument: i32=n, 'f32[n]', 'out:f32[n]', 'u32[n]=iota' or x.npy");
    options.custom("expect", "N=FILE", expect, "Argument N must end as this .npy file or value");
    options.custom("tolerance", "X", tolerance, "For expected floats; 1e-5 by default");
    options.custom("seed", "N", seed, "For random buffers");
    options.text("grid", "X[,Y,Z]", kernel_.grid, "Such as '(n+block-1)/block'; by default full");
    options.text("block-shape", "X,Y[,Z]", kernel_.block, "A block of several dimensions");
    options.text("shared", "BYTES", kernel_.sharedBytes, "Dynamic shared memory");
    options.text("bytes", "BYTES", kernel_.bytes, "What a run moves; by default its buffers");
    options.text("items", "N", kernel_.items, "What a run handles, for a rate");
    options.custom("define,D", "NAME=LIST", define, "Sweep a macro of a .cu file");
    options.texts("nvrtc", "OPTION", kernel_.compilerOptions, "Such as --nvrtc=--use_fast_math");
  }

  void addTimingOptions(Options& options) {
    options.choice("cache", "both|cold|hot", cache_, "With the cache flushed, without, or both");
    options.count("samples", 1, samples_, "Take just this many samples");
    options.count("min-samples", 1, timing_.minSamples, "10 by default");
    options.percent("max-noise", timing_.maxNoise, "Stop once the median is this sure; 0.5");
    options.seconds("max-time", timing_.maxSeconds, "Or after this long; 1 by default");
    options.seconds("warm-up", timing_.warmUpSeconds, "0.02 by default");
  }

  void checkUsage() const {
    const bool describesKernel =
        !kernel_.arguments.empty() || !kernel_.expected.empty() || !kernel_.grid.empty() ||
        !kernel_.block.empty() || kernel_.sharedBytes != "0" || !kernel_.bytes.empty() ||
        kernel_.items != "0" || !kernel_.defines.empty() || !kernel_.compilerOptions.empty();
    if (describesKernel && !timesFile()) {
      throw UsageError("Options such as --arg, --grid and -D need the file of a kernel");
    }
    if (timesFile() && names_.size() > 2) throw UsageError("Give one file and one kernel's name");
    if (!sql_.empty() && !sqlFile_.empty()) throw UsageError("Give --sql or --file, not both");
    if (timesQuery() && (!names_.empty() || !axes_.empty())) {
      throw UsageError("A query goes with no other benchmark, and with no sweep");
    }
    if (!timesQuery() && (!setup_.namedTables.empty() || !setup_.dataFolders.empty())) {
      throw UsageError("Tables need a query: give --sql or --file");
    }
  }

  device::Device openDevice() const {
    const std::string& target = setup_.session.target;
    if (target == "cpu" || (target == "auto" && !timesFile() && device::whyNoGpu())) {
      return device::Device::cpu(setup_.session.threads);
    }
    return device::Device::gpu(target.starts_with("gpu:") ? target.substr(4) : "0");
  }

  void measure(bench::Harness& harness) {
    if (!timesFile()) return bench::measureBuiltIns(harness, names_, axes_);
    kernel_.path = names_.front();
    if (names_.size() == 2) kernel_.name = names_.back();
    bench::measureUserKernel(harness, kernel_, axes_);
  }

  ExitStatus conclude(const bench::Report& report) const {
    print(format_ == "json" ? report.json() : format_ == "csv" ? report.csv() : report.table());
    if (!jsonFile_.empty()) writeFile(jsonFile_, report.json());
    if (!csvFile_.empty()) writeFile(csvFile_, report.csv());
    if (!svgFile_.empty()) writeFile(svgFile_, report.svg());
    const auto failed = std::ranges::count_if(
        report.measurements, [](const bench::Measurement& row) { return !row.error.empty(); });
    if (failed == 0) return kDone;
    printNote(
        formatted("kiln: %td of %zu measurements failed", failed, report.measurements.size()));
    return kFailed;
  }

  std::vector<std::string> names_;
  std::vector<bench::Axis> axes_;
  bench::UserKernel kernel_;
  std::string sql_;
  std::string sqlFile_;
  SessionSetup setup_;

  bench::TimingOptions timing_;
  std::string cache_ = "both";
  unsigned samples_ = 0;

  std::string format_ = "table";
  std::string jsonFile_;
  std::string csvFile_;
  std::string svgFile_;
};

}  // namespace

ExitStatus runBenchKernel(Arguments arguments) {
  KernelBenchmark benchmark;
  return benchmark.parse(arguments) ? benchmark.run() : kDone;
}

}  // namespace kiln::tools
