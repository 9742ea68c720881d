#pragma once

#include "kiln/bench/Harness.h"

namespace kiln::bench {

/// Those that need no generated kernel, with sweeps that suit the device.
std::vector<Benchmark> deviceBenchmarks(const device::Device& device);

/// The position among `choices` of a parameter's value.
/// @throws InputError  It is none of them.
size_t choiceAt(const SweepPoint& point, std::string_view name,
                const std::vector<std::string>& choices);

}  // namespace kiln::bench
