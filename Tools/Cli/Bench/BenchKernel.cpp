#include <algorithm>

#include "Tools/Cli/Commands.h"
#include "Tools/Cli/SessionSetup.h"
#include "Tools/Harness/HarnessOptions.h"
#include "Tools/Results/Strings.h"

namespace kiln::tools {
namespace {

constexpr const char* kUsage =
    "kiln bench kernel [NAME...] [OPTION...]\n"
    "       kiln bench kernel FILE [KERNEL] --arg ARG... [OPTION...]\n"
    "       kiln bench kernel --sql QUERY --data DIR [OPTION...]\n\n"
    "Times the built-in set (read, copy, gather, atomics, pack, validate, transfers, launch,\n"
    "interrupt), a kernel of a PTX, cubin, fatbin or .cu file, or the pipelines of a query.";

class KernelBenchmark {
 public:
  /// False if it only had to show the help.
  bool parse(Arguments arguments) {
    Options options(kUsage);
    options.positional(names_, arguments.size());
    addWorkloadOptions(options);
    bench_.addTo(options);
    setup_.addTo(options);
    if (!options.parse(arguments)) return false;
    checkUsage();
    return true;
  }

  ExitStatus run() {
    const bench::TimingOptions timing = bench_.timing(setup_.timeoutSeconds);
    if (timesQuery()) {
      Session session = setup_.open();
      return bench_.conclude(
          session.benchmark(sqlFile_.empty() ? sql_ : readFile(sqlFile_), timing));
    }
    const std::string& target = setup_.session.target;
    const auto device = device::Device::forTarget(target == "auto" && timesFile() ? "gpu" : target,
                                                  setup_.session.threads);
    bench::Harness harness(device, timing);
    return bench_.run(harness, [&] { measure(harness); });
  }

 private:
  bool timesQuery() const { return !sql_.empty() || !sqlFile_.empty(); }
  bool timesFile() const {
    return !names_.empty() && names_.front().find_first_of("./") != std::string::npos;
  }

  void addWorkloadOptions(Options& options) {
    const auto define = [this](const std::string& value) {
      kernel_.defines.push_back(
          axisOf(value.find('=') == std::string::npos ? value + "=1" : value));
      return true;
    };
    const auto expect = [this](const std::string& value) {
      const size_t equals = std::min(value.find('='), value.size());
      unsigned number = 0;
      return readWholeNumber(value.substr(0, equals), number) && equals + 1 < value.size() &&
             kernel_.expected.emplace(number, value.substr(equals + 1)).second;
    };
    const auto seed = [this](const std::string& value) {
      return readWholeNumber(value, kernel_.seed);
    };
    options.text("sql", "QUERY", sql_, "Time this query's pipelines");
    options.text("file,f", "FILE", sqlFile_, "The same for the query in a file");
    options.texts("arg", "ARG", kernel_.arguments,
                  "The next argument: i32=n, 'f32[n]', 'out:f32[n]', 'u32[n]=iota', x.npy or the "
                  "struct '{f32[n], i32=n}'");
    options.custom("expect", "N=FILE", expect, "Argument N must end as this .npy file or value");
    options.custom("seed", "N", seed, "For random buffers");
    options.text("grid", "X[,Y,Z]", kernel_.grid,
                 "Such as '(n+block-1)/block'; by default resident");
    options.text("block-shape", "X,Y[,Z]", kernel_.block, "A block of several dimensions");
    options.text("shared", "BYTES", kernel_.sharedBytes, "Dynamic shared memory");
    options.text("bytes", "BYTES", kernel_.bytes, "What a run moves; by default its buffers");
    options.text("items", "N", kernel_.items, "What a run handles, for a rate");
    options.text("flops", "N", kernel_.flops, "Its floating-point operations, for a rate");
    options.custom("define,D", "NAME=LIST", define, "Sweep a macro of a .cu file");
    options.texts("nvrtc", "OPTION", kernel_.compilerOptions, "Such as --nvrtc=--use_fast_math");
  }

  void checkUsage() const {
    const bool describesKernel = !kernel_.arguments.empty() || !kernel_.expected.empty() ||
                                 !kernel_.grid.empty() || !kernel_.block.empty() ||
                                 kernel_.sharedBytes != "0" || !kernel_.bytes.empty() ||
                                 kernel_.items != "0" || kernel_.flops != "0" ||
                                 !kernel_.defines.empty() || !kernel_.compilerOptions.empty();
    if (describesKernel && !timesFile()) {
      throw UsageError("Options such as --arg, --grid and -D need the file of a kernel");
    }
    if (timesFile() && names_.size() > 2) throw UsageError("Give one file and one kernel's name");
    if (!sql_.empty() && !sqlFile_.empty()) throw UsageError("Give --sql or --file, not both");
    if (timesQuery() && (!names_.empty() || !bench_.axes.empty() || !bench_.search.axes.empty())) {
      throw UsageError("A query goes with no other benchmark, and with no sweep");
    }
    if (!timesQuery() && (!setup_.namedTables.empty() || !setup_.dataFolders.empty())) {
      throw UsageError("Tables need a query: give --sql or --file");
    }
  }

  void measure(bench::Harness& harness) {
    if (!timesFile()) return bench::measureBuiltIns(harness, names_, bench_.axes, bench_.search);
    kernel_.path = names_.front();
    if (names_.size() == 2) kernel_.name = names_.back();
    kernel_.tolerance = bench_.search.tolerance;
    bench::measureUserKernel(harness, kernel_, bench_.axes, bench_.search);
  }

  std::vector<std::string> names_;
  bench::UserKernel kernel_;
  std::string sql_;
  std::string sqlFile_;
  SessionSetup setup_;
  HarnessOptions bench_;
};

}  // namespace

ExitStatus runBenchKernel(Arguments arguments) {
  KernelBenchmark benchmark;
  return benchmark.parse(arguments) ? benchmark.run() : kDone;
}

}  // namespace kiln::tools
