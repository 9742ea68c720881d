// The `main` of kiln::bench_main.

#include <csignal>

#include "Tools/Cli/Console.h"
#include "Tools/Harness/HarnessOptions.h"
#include "Tools/Results/Strings.h"
#include "kiln/bench/Benchmark.h"

namespace kiln::tools {
namespace {

void list(const std::vector<bench::Benchmark>& benchmarks) {
  for (const bench::Benchmark& benchmark : benchmarks) {
    std::string line = benchmark.name;
    for (const bench::Axis& axis : benchmark.axes) {
      line += ' ' + axis.name;
      for (const std::string& value : axis.values)
        line += (&value == axis.values.data() ? '=' : ',') + value;
    }
    print(line + '\n');
  }
}

ExitStatus runRegistered(const std::string& program, Arguments arguments) {
  Options options(program + " [NAME...] [OPTION...]\n\nTimes these benchmarks, or all.");
  std::vector<std::string> names;
  bool lists = false;
  HarnessOptions bench;
  std::string target = "auto";
  unsigned threads = 0;
  double timeoutSeconds = 0;
  options.positional(names, arguments.size());
  options.flag("list", lists, "Show the benchmarks and their axes");
  bench.addTo(options);
  options.text("target", "auto|cpu|gpu[:N]", target, "Where they run; auto prefers a GPU");
  options.count("threads", 1, threads, "CPU threads; by default every core");
  options.seconds("timeout", timeoutSeconds, "For one sample; 10 by default");
  if (!options.parse(arguments)) return kDone;

  const std::vector<bench::Benchmark> benchmarks = bench::registeredBenchmarks();
  if (benchmarks.empty()) throw InputError("This program has no KILN_BENCHMARK");
  if (lists) {
    list(benchmarks);
    return kDone;
  }
  const auto device = device::Device::forTarget(target, threads);
  if (target == "auto" && device.info().kind == device::DeviceKind::Cpu) {
    printNote("kiln: there is no GPU to use, so this times the CPU; --target gpu says why");
  }
  bench::Harness harness(device.ambientStream(), bench.timing(timeoutSeconds));
  return bench.run(
      harness, [&] { bench::measureSome(harness, benchmarks, names, bench.axes, bench.search); });
}

}  // namespace
}  // namespace kiln::tools

[[gnu::visibility("default")]] int main(int argc, char** argv) {
  using namespace kiln::tools;
  try {
    return runRegistered(argv[0], std::vector<std::string>(argv + 1, argv + argc));
  } catch (const std::exception& error) {
    printError(error);
    if (dynamic_cast<const kiln::InterruptedError*>(&error) != nullptr) return 128 + SIGINT;
    return dynamic_cast<const UsageError*>(&error) != nullptr ? kWrongUsage : kFailed;
  }
}
