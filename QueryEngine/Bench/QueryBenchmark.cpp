#include "QueryEngine/Bench/QueryBenchmark.h"

#include <algorithm>

#include "CudaMgr/Bench/CounterReader.h"
#include "CudaMgr/Bench/WorkTimer.h"
#include "QueryEngine/Device/CudaQueue.h"

namespace kiln {
namespace {

bench::Measurement measurementOf(const PipelineProfile& pipeline) {
  constexpr size_t kLongestName = 60;
  bench::Measurement row{.name = pipeline.name, .bytes = pipeline.bytes, .items = pipeline.rows};
  if (size_t end = std::min(row.name.find('\n'), kLongestName); end < row.name.size()) {
    while ((row.name[end] & 0xC0) == 0x80) --end;  // Not within a UTF-8 character.
    row.name = row.name.substr(0, end) + "...";
  }
  if (const PipelineKernel::Resources& use = pipeline.resources; use.blockSize != 0) {
    row.kernel = {use.blockSize, use.registers, use.sharedBytes, use.occupancy};
  }
  return row;
}

std::vector<PipelineProfile> runPipelines(const PreparedQuery& query, const StopToken& stop,
                                          const PipelineTimer& timer) {
  std::vector<PipelineProfile> pipelines;
  query.run(stop, {.pipelines = &pipelines, .timer = timer});
  if (pipelines.empty()) {
    throw UnsupportedError(
        "The query runs in parts, so its pipelines cannot be timed; give it more memory");
  }
  return pipelines;
}

/// A row for each pipeline. One that runs again has the counters of its last run.
/// @param flusher  If given, it flushes the cache before each.
std::vector<bench::Measurement> countPipelines(const PreparedQuery& query,
                                               const ComputeDevice& device, const StopToken& stop,
                                               bench::WorkTimer* flusher) {
  constexpr size_t kMostRanges = 256;
  std::vector<PipelineProfile> pipelines;
  std::vector<size_t> steps;  // Of each range.
  const std::vector<bench::Counters> ranges =
      bench::CounterReader(deviceOf(device))
          .read(kMostRanges, [&](bench::CounterReader::CountRange count) {
            steps.clear();
            pipelines = runPipelines(query, stop,
                                     [&](Queue& queue, size_t step, FunctionRef<void()> launch) {
                                       if (flusher != nullptr) flusher->flushCache(streamOf(queue));
                                       steps.push_back(step);
                                       count(launch);
                                       return 0.0;
                                     });
          });
  std::vector<bench::Measurement> rows;
  for (const PipelineProfile& pipeline : pipelines) {
    rows.push_back(measurementOf(pipeline));
    for (size_t i = 0; i < std::min(steps.size(), ranges.size()); ++i) {
      if (steps[i] == pipeline.step) rows.back().counters = ranges[i];
    }
  }
  return rows;
}

}  // namespace

std::string describeCounters(const PreparedQuery& query, const ComputeDevice& device,
                             const StopToken& stop) {
  return bench::counterTable(countPipelines(query, device, stop, nullptr));
}

bench::Report measurePipelines(const PreparedQuery& query, const ComputeDevice& device,
                               FunctionRef<CallPtr(double seconds)> begin,
                               const bench::TimingOptions& options) {
  bench::WorkTimer timer(deviceOf(device), options);
  bench::Report report{device.name()};
  for (const PipelineProfile& pipeline :
       runPipelines(query, begin(options.watchdogSeconds)->stop, {})) {
    report.measurements.push_back(measurementOf(pipeline));
  }
  if (options.profile) return report;
  if (options.counters) {
    report.measurements =
        countPipelines(query, device, begin(0)->stop, options.cold ? &timer : nullptr);
  }
  report.peakBytesPerSecond = timer.peakBytesPerSecond(device::Stream(deviceOf(device)));

  // A pipeline needs those before it, and fresh sinks, so each sample is a run of the whole query.
  const auto run = [&](bool cold) {
    return runPipelines(query, begin(options.watchdogSeconds)->stop,
                        [&](Queue& queue, size_t, FunctionRef<void()> launch) {
                          if (cold) timer.flushCache(streamOf(queue));
                          return timer.timeMs(streamOf(queue), launch);
                        });
  };
  for (const Stopwatch watch; watch.elapsedMs() < options.warmUpSeconds * 1000;) run(false);
  report.measurements.push_back({.name = "total"});

  for (const bool cold : {true, false}) {
    if (!(cold ? options.cold : options.hot)) continue;
    std::vector series(report.measurements.size(), bench::SampleSeries(options));
    while (!std::ranges::all_of(series, &bench::SampleSeries::enough)) {
      double totalMs = 0;
      for (size_t i = 0; const PipelineProfile& pipeline : run(cold)) {
        series.at(i++).add(pipeline.ms);
        totalMs += pipeline.ms;
      }
      series.back().add(totalMs);
    }
    for (size_t i = 0; bench::Measurement& row : report.measurements) {
      (cold ? row.cold : row.hot) = series[i++].timing();
    }
    std::string& warning = report.measurements.back().warning;
    if (warning.empty()) warning = timer.throttleWarning();
  }
  for (auto& row : report.measurements) timer.warnOfImpossibleRate(row, report.peakBytesPerSecond);
  return report;
}

}  // namespace kiln
