#pragma once

#include "QueryEngine/Engine/RunningCalls.h"
#include "QueryEngine/Execution/Engine.h"
#include "kiln/bench/Harness.h"

namespace kiln {

/// See `Session::benchmark`. Each run is one of `calls`, with the watchdog's time as its deadline.
bench::Report measurePipelines(const PreparedQuery& query, const ComputeDevice& device,
                               RunningCalls& calls, const bench::TimingOptions& options);

}  // namespace kiln
