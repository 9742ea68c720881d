#include "QueryEngine/Bench/QueryBenchmark.h"

#include <algorithm>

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

}  // namespace

bench::Report measurePipelines(const PreparedQuery& query, const ComputeDevice& device,
                               FunctionRef<CallPtr(double seconds)> begin,
                               const bench::TimingOptions& options) {
  bench::WorkTimer timer(deviceOf(device), options);
  // A pipeline needs those before it, and fresh sinks, so each sample is a run of the whole query.
  const auto run = [&](bool cold) {
    const CallPtr call = begin(options.watchdogSeconds);
    const auto time = [&](Queue& queue, FunctionRef<void()> launch) {
      if (cold) timer.flushCache(streamOf(queue));
      return timer.timeMs(streamOf(queue), launch);
    };
    std::vector<PipelineProfile> pipelines;
    query.run(call->stop, {.pipelines = &pipelines, .timer = time});
    if (pipelines.empty()) {
      throw UnsupportedError(
          "The query runs in parts, so its pipelines cannot be timed; give it more memory");
    }
    return pipelines;
  };

  bench::Report report{device.name(), timer.peakBytesPerSecond(device::Stream(deviceOf(device)))};
  const Stopwatch warmUp;
  for (const PipelineProfile& pipeline : run(false)) {
    report.measurements.push_back(measurementOf(pipeline));
  }
  while (warmUp.elapsedMs() < options.warmUpSeconds * 1000) run(false);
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
