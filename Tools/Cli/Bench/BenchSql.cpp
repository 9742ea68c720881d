#include <algorithm>
#include <fstream>

#include "Tools/Cli/Bench/Baseline.h"
#include "Tools/Cli/Bench/SqlReport.h"
#include "Tools/Cli/Bench/Workload.h"
#include "Tools/Cli/Commands.h"
#include "Tools/Cli/Console.h"
#include "Tools/Cli/CtrlC.h"
#include "Tools/Cli/SessionSetup.h"
#include "Tools/Cli/Stopwatch.h"
#include "Tools/Results/Compare.h"
#include "Tools/Results/Strings.h"
#include "kiln/KernelCache.h"
#include "kiln/bench/Floor.h"
#include "kiln/bench/Report.h"

namespace kiln::tools {
namespace {

struct BenchOptions {
  SessionSetup setup;
  std::string queryFolder;
  std::vector<std::string> only;
  std::string against;
  unsigned runs = 5;
  unsigned baselineRuns = 3;
  bool noFloor = false;
  std::string jsonFile;
  std::string analyzeFile;
};

struct TimedResult {
  Result result;
  double ms = 0;
  double spread = 0;
};

TimedResult timeQuery(Session& session, const std::string& sql, const QueryOptions& options) {
  throwIfSignalled();
  const Stopwatch stopwatch;
  Result result = session.execute(sql, options);
  const double ms = stopwatch.elapsedMs();
  if (!result.schema) throw InputError("The statement is not a query");
  return {std::move(result), ms};
}

/// The last result and the median time of `runs` runs, at least one.
TimedResult timeRepeats(Session& session, const std::string& sql, const QueryOptions& options,
                        unsigned runs) {
  TimedResult last;
  std::vector<double> times;
  for (unsigned run = 0; run < runs; ++run) {
    last = {};
    last = timeQuery(session, sql, options);
    times.push_back(last.ms);
  }
  const bench::Timing timing = bench::Timing::of(std::move(times));
  last.ms = timing.medianMs;
  last.spread = timing.spread;
  return last;
}

/// All that this process has read from files, in the page cache or not.
std::optional<double> bytesRead() {
  std::string label;
  double bytes = 0;
  return std::ifstream("/proc/self/io") >> label >> bytes ? std::optional(bytes) : std::nullopt;
}

bool isGpu(const std::string& deviceName) { return !deviceName.starts_with("CPU"); }

device::Device deviceOf(const Session& session, unsigned threads) {
  if (isGpu(session.deviceName())) {
    for (const device::DeviceInfo& gpu : device::listGpus()) {
      if (session.deviceName().starts_with(formatted("GPU %d ", gpu.index))) {
        return device::Device::gpu(gpu.index);
      }
    }
  }
  return device::Device::cpu(threads);
}

/// The most memory that this process has held on the session's GPU, or the session on the CPU.
uint64_t peakMemory(const Session& session) {
  if (!isGpu(session.deviceName())) return session.peakMemoryBytes();
  return deviceOf(session, 0).memoryUse().peakDeviceBytes;
}

/// Runs `work`, and notes its failure in the query's report. Only a signal ends the benchmark.
template <typename Work>
void noteFailure(QueryReport& report, const std::string& label, Work work) {
  try {
    work();
  } catch (const UnsupportedError& error) {
    report.error = std::string("FALLBACK: ") + error.what();
  } catch (const Error& error) {
    throwIfSignalled();
    report.error = label + ": " + error.what();
  }
}

/// Kiln runs every query before DuckDB loads anything, so that neither takes the other's memory.
class SqlBenchmark {
 public:
  explicit SqlBenchmark(const BenchOptions& options)
      : options_(options),
        queries_(readQueries(options.queryFolder, options.only)),
        answers_(queries_.size()) {}

  void timeKiln() {
    Session session = options_.setup.open();
    const InterruptScope interruptible(session);
    report_.device = session.deviceName();
    report_.runs = options_.runs;
    save();
    print(formatted("Kiln on %s, median of %u runs\n", report_.device.c_str(), options_.runs) +
          timesHeading());
    for (size_t i = 0; i < queries_.size(); ++i) {
      QueryReport& report = report_.queries.emplace_back(QueryReport{.name = queries_[i].name});
      noteFailure(report, "FAILED", [&] { measure(session, i); });
      print(timesLine(report));
      for (const std::string& part : report.delegated)
        print("  delegated to DuckDB: " + part + '\n');
      if (report.hotMs && !options_.analyzeFile.empty()) analyze(session, i);
      report_.peakMemoryBytes = peakMemory(session);
      save();
    }
    print(timesLine(report_.total()));
    if (const auto bytes = report_.peakMemoryBytes) {
      print(formatted("Peak memory: %.1f MiB\n", static_cast<double>(*bytes) / (1 << 20)));
    }
    if (!options_.noFloor && report_.total().hotMs > 0) findFloors(session);
  }

  /// Each query once over the same files, as in Kiln's first runs. Compares the answers.
  void timeDuckDbFirst() {
    SessionSetup setup = options_.setup;
    setup.session.target = "cpu";
    setup.session.memoryLimitBytes = 0;
    Session duckDb = setup.open();
    const InterruptScope interruptible(duckDb);
    const Row about =
        askDuckDb(duckDb, "SELECT version(), current_setting('threads')").rows().at(0);
    report_.baseline =
        "DuckDB " + about[0].value_or("") + " on " + about[1].value_or("") + " threads";
    print("\n" + report_.baseline + ", first pass over the same files\n" + firstPassHeading());
    forEachAnswered(firstPassLine, [&](size_t index) { check(duckDb, index); });
  }

  void timeDuckDbHot() {
    Session duckDb({.target = "cpu", .threads = options_.setup.session.threads});
    const InterruptScope interruptible(duckDb);
    const Stopwatch stopwatch;
    loadBaseline(duckDb, options_.setup, queries_);
    report_.baselineLoadMs = stopwatch.elapsedMs();
    report_.baselineRuns = options_.baselineRuns;
    print(formatted("\n%s, loaded in %.1f s, median of %u runs after one to warm up\n",
                    report_.baseline.c_str(), stopwatch.elapsedMs() / 1000, options_.baselineRuns) +
          comparisonHeading());
    forEachAnswered(comparisonLine, [&](size_t index) {
      const std::string& sql = queries_[index].sql;
      timeQuery(duckDb, sql, runIn(Executor::DuckDb));
      report_.queries[index].baselineMs =
          timeRepeats(duckDb, sql, runIn(Executor::DuckDb), options_.baselineRuns).ms;
    });
  }

  /// Names on standard error the queries that went wrong.
  ExitStatus conclude() const {
    std::string names;
    for (const QueryReport& query : report_.queries) {
      if (!query.error.empty()) names += " " + query.name;
    }
    if (names.empty()) return kDone;
    printNote("kiln: these queries failed, fell back or gave another answer:" + names);
    return kFailed;
  }

 private:
  QueryOptions runIn(Executor executor) const { return {executor, options_.setup.timeoutSeconds}; }

  /// Has DuckDB run each query that Kiln answered, and prints a table of them.
  template <typename Run>
  void forEachAnswered(std::string (*line)(const QueryReport&), Run run) {
    for (size_t i = 0; i < queries_.size(); ++i) {
      QueryReport& report = report_.queries[i];
      if (report.hotMs) noteFailure(report, "DUCKDB FAILED", [&] { run(i); });
      print(line(report));
      save();
    }
    if (report_.total().hotMs > 0) print(line(report_.total()));
  }

  void measure(Session& session, size_t index) {
    const std::string& sql = queries_[index].sql;
    QueryReport& report = report_.queries[index];
    const std::optional<double> before = bytesRead();
    TimedResult first = timeQuery(session, sql, runIn(Executor::Native));
    if (const auto after = bytesRead(); before && after) report.firstBytes = *after - *before;
    if (!first.result.native) throw UnsupportedError("only DuckDB runs this kind of statement");
    if (isGpu(session.deviceName()) && !isGpu(first.result.device)) {
      throw UnsupportedError("it ran on the CPU. " + first.result.notice);
    }
    report.native = true;
    report.delegated = first.result.delegated;
    report.firstMs = first.ms;
    report.loadMs = first.result.loadMs;
    report.compileMs = first.result.compileMs;
    report.rows = countRows(first.result);

    if (!isGpu(first.result.device)) {
      // Quick code is tuned after two runs, or after eight if the plan cannot be kept.
      double warmUpMs = 0;
      for (int run = 1; run < 8 && warmUpMs < 500; ++run) {
        warmUpMs += timeQuery(session, sql, runIn(Executor::Native)).ms;
      }
      awaitKernelTuning();
    }
    TimedResult hot = timeRepeats(session, sql, runIn(Executor::Native), options_.runs);
    report.hotMs = hot.ms;
    report.hotSpread = hot.spread;
    if (options_.against.empty()) return;
    answers_[index].push_back(std::move(first.result));
    answers_[index].push_back(std::move(hot.result));
  }

  /// After all timing, which it would disturb. A floor that cannot be had fails no query.
  void findFloors(Session& session) {
    try {
      const auto rates =
          bench::MemoryRates::measure(deviceOf(session, options_.setup.session.threads));
      print(formatted("\nFloors, at %.0f GB/s and %.2f to %.2f G random reads a second\n",
                      rates.readBytes / 1e9, rates.gathers.rbegin()->second / 1e9,
                      rates.gathers.begin()->second / 1e9) +
            floorHeading());
      for (size_t i = 0; i < queries_.size(); ++i) {
        QueryReport& report = report_.queries[i];
        if (!report.hotMs) continue;
        throwIfSignalled();
        const bench::QueryTraffic traffic = session.traffic(queries_[i].sql);
        report.floorMs = rates.floorMs(traffic);
        if (report.firstBytes)
          report.firstFloorMs = *report.floorMs + *report.firstBytes / rates.loadBytes * 1000;
        report.floorBytes = traffic.bytes();
        report.floorAccesses = traffic.randomAccesses();
        print(floorLine(report));
        save();
      }
      print(floorLine(report_.total()));
    } catch (const Error& error) {
      throwIfSignalled();
      printNote(std::string("kiln: no further floor: ") + error.what());
    }
  }

  void analyze(Session& session, size_t index) {
    QueryReport& report = report_.queries[index];
    analyses_ += "== " + report.name + " ==\n";
    noteFailure(report, "ANALYZE FAILED", [&] {
      analyses_ += session.explain(
          queries_[index].sql, {.analyze = true, .timeoutSeconds = options_.setup.timeoutSeconds});
    });
    analyses_ += report.error + '\n';
  }

  void check(Session& duckDb, size_t index) {
    const std::string& sql = queries_[index].sql;
    QueryReport& report = report_.queries[index];
    TimedResult baseline = timeQuery(duckDb, sql, runIn(Executor::DuckDb));
    const TextResult expected(duckDb, std::move(baseline.result));
    Difference difference;
    for (Result& answer : answers_[index]) {
      if (!difference)
        difference = compareAnswers(duckDb, sql, {duckDb, std::move(answer)}, expected);
    }
    report.baselineFirstMs = baseline.ms;
    report.matches = !difference;
    if (difference) report.error = "MISMATCH: " + *difference;
  }

  /// Keeps the files current, so that a run that is cut short leaves what it had.
  void save() const {
    if (!options_.jsonFile.empty()) writeFile(options_.jsonFile, report_.json());
    if (!options_.analyzeFile.empty()) writeFile(options_.analyzeFile, analyses_);
  }

  const BenchOptions& options_;
  std::vector<BenchQuery> queries_;
  std::vector<std::vector<Result>> answers_;  // Each query's first and last.
  SqlReport report_;
  std::string analyses_;
};

}  // namespace

ExitStatus runBenchSql(Arguments arguments) {
  Options options(
      "kiln bench sql --data DIR --queries DIR [OPTION...]\n\n"
      "Times each query from its text to the last row on the host: once cold, then hot. Fails if "
      "a\n"
      "query fails, would fall back, or gives another answer than the baseline.");
  BenchOptions bench;
  options.text("queries", "DIR", bench.queryFolder, "A folder of .sql files, one query in each");
  options.texts("only", "NAMES", bench.only, "Run just these queries, such as q01,q06 or 'q1*'");
  options.count("runs", 1, bench.runs, "Hot runs of each query, at least 1; 5 by default");
  options.choice("against", "duckdb", bench.against,
                 "Also time this baseline, and compare answers");
  options.count("baseline-runs", 0, bench.baselineRuns,
                "The baseline's hot runs; 3 by default, 0 for only its first pass");
  options.flag("no-floor", bench.noFloor, "Do not work out the least time of each query");
  options.text("json", "FILE", bench.jsonFile, "Write the figures as JSON");
  options.text("analyze", "FILE", bench.analyzeFile, "Write each query's `explain --analyze`");
  bench.setup.addTo(options);
  if (!options.parse(arguments)) return kDone;
  if (bench.queryFolder.empty()) throw UsageError("--queries is required");

  SqlBenchmark benchmark(bench);
  benchmark.timeKiln();
  if (!bench.against.empty()) {
    benchmark.timeDuckDbFirst();
    if (bench.baselineRuns > 0) benchmark.timeDuckDbHot();
  }
  return benchmark.conclude();
}

}  // namespace kiln::tools
