#include "CudaMgr/Bench/CounterReader.h"

#include <cupti_profiler_host.h>
#include <cupti_range_profiler.h>
#include <cupti_target.h>

#include <algorithm>
#include <array>
#include <boost/scope/scope_exit.hpp>
#include <string>

#include "CudaMgr/Cuda/Gpu.h"
#include "CudaMgr/Cuda/ToolkitLibrary.h"
#include "Shared/Log.h"
#include "Shared/Text.h"

// Calls a function of CUPTI, each of which takes one struct, and gives that struct back.
#define KILN_CUPTI(function, Parameters, ...)       \
  callCupti(#function, CUpti_##Parameters##_Params{ \
                           .structSize = CUpti_##Parameters##_Params_STRUCT_SIZE, __VA_ARGS__})

namespace kiln::bench {
namespace {

/// In the order of `Counters`. CUPTI takes no pointer to const. Of L2's traffic, only what the
/// multiprocessors ask for: counting itself moves a MiB or two.
std::array metricNames{"dram__bytes_read.sum",
                       "dram__bytes_write.sum",
                       "lts__t_sectors_srcunit_tex.sum",
                       "l1tex__t_bytes.sum",
                       "lts__t_sector_hit_rate.pct",
                       "l1tex__t_sector_hit_rate.pct",
                       "sm__warps_active.avg.pct_of_peak_sustained_active"};

constexpr uint64_t kSectorBytes = 32;

constexpr std::array kByteCounters{&Counters::memoryReadBytes, &Counters::memoryWrittenBytes,
                                   &Counters::l2Bytes, &Counters::l1Bytes};
constexpr std::array kShareCounters{&Counters::l2HitRate, &Counters::l1HitRate,
                                    &Counters::achievedOccupancy};

template <typename Parameters>
Parameters callCupti(const char* function, Parameters parameters) {
  static const device::ToolkitLibrary cupti("CUPTI", "Reading hardware counters");
  const CUptiResult result =
      reinterpret_cast<CUptiResult (*)(Parameters*)>(cupti.function(function))(&parameters);
  if (result == CUPTI_SUCCESS) return parameters;
  if (result == CUPTI_ERROR_INSUFFICIENT_PRIVILEGES) {
    throw UnsupportedError(
        "The driver lets only administrators read hardware counters. Run as root, or load the "
        "module nvidia with NVreg_RestrictProfilingToAdminUsers=0");
  }
  const char* text = "an unknown error";
  reinterpret_cast<decltype(&cuptiGetResultString)>(cupti.function("cuptiGetResultString"))(result,
                                                                                            &text);
  throw UnsupportedError(
      concat("Cannot read hardware counters: ", function, " failed with ", text,
             ". Another profiler may hold them, or CUPTI may not suit this driver"));
}

void warnOfFailure(FunctionRef<void()> cleanUp) noexcept {
  try {
    cleanUp();
  } catch (const std::exception& error) {
    logWarning(error.what());
  }
}

}  // namespace

CounterReader::CounterReader(device::Device gpu) : gpu_(std::move(gpu)) {
  CUcontext context = device::gpuOf(gpu_, "hardware counters that Kiln reads").context();
  const device::DeviceScope scope(gpu_);
  KILN_CUPTI(cuptiProfilerInitialize, Profiler_Initialize);
  const char* chip = KILN_CUPTI(cuptiDeviceGetChipName, Device_GetChipName,
                                .deviceIndex = static_cast<size_t>(gpu_.info().index))
                         .pChipName;
  std::vector<uint8_t> available(KILN_CUPTI(cuptiProfilerGetCounterAvailability,
                                            Profiler_GetCounterAvailability, .ctx = context)
                                     .counterAvailabilityImageSize);
  KILN_CUPTI(cuptiProfilerGetCounterAvailability, Profiler_GetCounterAvailability, .ctx = context,
             .counterAvailabilityImageSize = available.size(),
             .pCounterAvailabilityImage = available.data());
  host_.reset(KILN_CUPTI(cuptiProfilerHostInitialize, Profiler_Host_Initialize,
                         .profilerType = CUPTI_PROFILER_TYPE_RANGE_PROFILER, .pChipName = chip,
                         .pCounterAvailabilityImage = available.data())
                  .pHostObject,
              [](CUpti_Profiler_Host_Object* host) {
                warnOfFailure([host] {
                  KILN_CUPTI(cuptiProfilerHostDeinitialize, Profiler_Host_Deinitialize,
                             .pHostObject = host);
                });
              });
  KILN_CUPTI(cuptiProfilerHostConfigAddMetrics, Profiler_Host_ConfigAddMetrics,
             .pHostObject = host_.get(), .ppMetricNames = metricNames.data(),
             .numMetrics = metricNames.size());
  configuration_.resize(KILN_CUPTI(cuptiProfilerHostGetConfigImageSize,
                                   Profiler_Host_GetConfigImageSize, .pHostObject = host_.get())
                            .configImageSize);
  KILN_CUPTI(cuptiProfilerHostGetConfigImage, Profiler_Host_GetConfigImage,
             .pHostObject = host_.get(), .configImageSize = configuration_.size(),
             .pConfigImage = configuration_.data());
}

std::vector<Counters> CounterReader::read(size_t mostRanges,
                                          FunctionRef<void(CountRange)> pass) const {
  const device::DeviceScope scope(gpu_);
  ++mostRanges;  // The first is empty, and shows what a range itself moves.
  std::vector<uint8_t> data;
  // Only for this long, since it slows launches.
  CUpti_RangeProfiler_Object* const profiler =
      KILN_CUPTI(cuptiRangeProfilerEnable, RangeProfiler_Enable,
                 .ctx = static_cast<CUcontext>(gpu_.nativeContext()))
          .pRangeProfilerObject;
#define KILN_PROFILER(verb, ...)                                                               \
  KILN_CUPTI(cuptiRangeProfiler##verb, RangeProfiler_##verb, .pRangeProfilerObject = profiler, \
             __VA_ARGS__)
  const boost::scope::scope_exit disable([&] { warnOfFailure([&] { KILN_PROFILER(Disable); }); });
  data.resize(KILN_PROFILER(GetCounterDataSize, .pMetricNames = metricNames.data(),
                            .numMetrics = metricNames.size(), .maxNumOfRanges = mostRanges,
                            .maxNumRangeTreeNodes = static_cast<uint32_t>(mostRanges))
                  .counterDataSize);
  KILN_CUPTI(cuptiRangeProfilerCounterDataImageInitialize,
             RangeProfiler_CounterDataImage_Initialize, .pRangeProfilerObject = profiler,
             .counterDataSize = data.size(), .pCounterData = data.data());
  KILN_PROFILER(SetConfig, .configSize = configuration_.size(), .pConfig = configuration_.data(),
                .counterDataImageSize = data.size(), .pCounterDataImage = data.data(),
                .range = CUPTI_UserRange, .replayMode = CUPTI_UserReplay,
                .maxRangesPerPass = mostRanges, .numNestingLevels = 1, .minNestingLevel = 1,
                .targetNestingLevel = 1);
  for (bool done = false; !done;) {
    size_t ranges = 0;
    KILN_PROFILER(Start);
    const auto count = [&](FunctionRef<void()> queueWork) {
      if (ranges == mostRanges) return queueWork();
      gpu_.synchronize();
      const std::string name = std::to_string(ranges++);
      KILN_PROFILER(PushRange, .pRangeName = name.c_str());
      queueWork();
      KILN_PROFILER(PopRange);
    };
    count([] {});
    pass(count);
    done = KILN_PROFILER(Stop).isAllPassSubmitted != 0;
  }
  gpu_.synchronize();
  KILN_PROFILER(DecodeData);
#undef KILN_PROFILER
  std::vector<Counters> all = evaluate(data);
  const Counters own = all.front();
  all.erase(all.begin());
  for (Counters& counters : all) {
    for (const auto field : kByteCounters) counters.*field -= std::min(counters.*field, own.*field);
  }
  return all;
}

std::vector<Counters> CounterReader::evaluate(const std::vector<uint8_t>& data) const {
  std::vector<Counters> all(
      KILN_CUPTI(cuptiRangeProfilerGetCounterDataInfo, RangeProfiler_GetCounterDataInfo,
                 .pCounterDataImage = data.data(), .counterDataImageSize = data.size())
          .numTotalRanges);
  if (all.size() < 2)
    throw UnsupportedError("Cannot read hardware counters: CUPTI recorded no range");
  for (size_t range = 0; range < all.size(); ++range) {
    std::array<double, std::tuple_size_v<decltype(metricNames)>> values{};
    KILN_CUPTI(cuptiProfilerHostEvaluateToGpuValues, Profiler_Host_EvaluateToGpuValues,
               .pHostObject = host_.get(), .pCounterDataImage = data.data(),
               .counterDataImageSize = data.size(), .rangeIndex = range,
               .ppMetricNames = metricNames.data(), .numMetrics = metricNames.size(),
               .pMetricValues = values.data());
    // A share of nothing is NaN, and one whose parts come from different passes may exceed 1.
    const auto bytes = [&](size_t i) {
      return values[i] > 0 ? static_cast<uint64_t>(values[i]) : 0;
    };
    const auto share = [&](size_t i) { return values[i] > 0 ? std::min(values[i] / 100, 1.0) : 0; };
    all[range] = {bytes(0), bytes(1), bytes(2) * kSectorBytes, bytes(3), share(4),
                  share(5), share(6)};
  }
  return all;
}

Counters medianOf(std::vector<Counters> runs) {
  Counters median;
  const auto take = [&](auto field) {
    std::ranges::sort(runs, {}, field);
    median.*field = runs[runs.size() / 2].*field;
  };
  std::ranges::for_each(kByteCounters, take);
  std::ranges::for_each(kShareCounters, take);
  return median;
}

}  // namespace kiln::bench

#undef KILN_CUPTI
