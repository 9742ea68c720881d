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

}  // namespace kiln
