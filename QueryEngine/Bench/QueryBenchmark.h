#pragma once

#include "QueryEngine/Engine/RunningCalls.h"
#include "QueryEngine/Execution/PreparedQuery.h"
#include "kiln/bench/Harness.h"

namespace kiln {

/// See `Session::benchmark`. Each run is a call, from `begin`, with the watchdog's time as its
/// deadline.
bench::Report measurePipelines(const PreparedQuery& query, const ComputeDevice& device,
                               FunctionRef<CallPtr(double seconds)> begin,
                               const bench::TimingOptions& options);

/// A table of each pipeline's hardware counters, in runs with the caches as the query leaves them.
std::string describeCounters(const PreparedQuery& query, const ComputeDevice& device,
                             const StopToken& stop);

}  // namespace kiln
