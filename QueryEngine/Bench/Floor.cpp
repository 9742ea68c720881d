#include "kiln/bench/Floor.h"

#include <algorithm>

#include "CudaMgr/Bench/Probes.h"
#include "CudaMgr/Sizes.h"
#include "CudaMgr/State.h"
#include "kiln/bench/Workloads.h"

namespace kiln::bench {
namespace {

double bestRate(const std::map<uint64_t, double>& rates, uint64_t arrayBytes) {
  auto size = rates.upper_bound(arrayBytes);
  if (size != rates.begin()) --size;
  double best = 0;
  for (; size != rates.end(); ++size) best = std::max(best, size->second);
  return best;
}

double millisecondsFor(uint64_t amount, double rate) {
  return rate > 0 ? static_cast<double>(amount) / rate * 1000 : 0;
}

}  // namespace

uint64_t QueryTraffic::bytes() const {
  uint64_t total = 0;
  for (const Pipeline& pipeline : pipelines) total += pipeline.bytes;
  return total;
}

uint64_t QueryTraffic::randomAccesses() const {
  uint64_t total = 0;
  for (const Pipeline& pipeline : pipelines) {
    for (const RandomAccesses& array : pipeline.random) total += array.count;
  }
  return total;
}

MemoryRates MemoryRates::measure(const device::Device& device) {
  Harness harness(device, {.cold = false, .warmUpSeconds = 0, .minSamples = 3, .maxSamples = 3});
  const std::string large = std::to_string(largeBufferBytes(device) / 2);
  measureBuiltIns(harness, {"read"}, {{"size", {large}}});
  measureBuiltIns(harness, {"gather", "atomics"},
                  {Axis::parse(concat("size=16Ki..", large, ":x4"))});
  if (device::isGpu(device)) {
    measureBuiltIns(harness, {"transfers"},
                    {{"size", {"64Mi"}}, {"to", {"device"}}, {"via", {"pinned"}}});
  }

  MemoryRates rates{.readBytes = harness.report().peakBytesPerSecond};
  rates.loadBytes = rates.readBytes;
  for (const Measurement& row : harness.report().measurements) {
    if (!row.error.empty()) throw ExecutionError(row.error);
    if (row.name == "transfers")
      rates.loadBytes = static_cast<double>(row.bytes) / row.hot->minMs * 1000;
    if (row.items == 0) continue;
    (row.name == "gather" ? rates.gathers : rates.atomics)[row.parameters.number("size")] =
        static_cast<double>(row.items) / row.hot->minMs * 1000;
  }
  return rates;
}

double MemoryRates::floorMs(const QueryTraffic& traffic) const {
  double totalMs = 0;
  for (const QueryTraffic::Pipeline& pipeline : traffic.pipelines) {
    double randomMs = 0;
    for (const QueryTraffic::RandomAccesses& array : pipeline.random) {
      randomMs += millisecondsFor(array.count,
                                  bestRate(array.atomic ? atomics : gathers, array.arrayBytes));
    }
    totalMs += std::max(randomMs, millisecondsFor(pipeline.bytes, readBytes));
  }
  return totalMs;
}

}  // namespace kiln::bench
