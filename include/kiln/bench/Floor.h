#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "kiln/device/Device.h"

namespace kiln::bench {

/// What the pipelines of one query ask of memory; see `Session::traffic`.
struct QueryTraffic {
  /// An array whose cache lines were visited many times each, and not in a row.
  struct RandomAccesses {
    uint64_t arrayBytes = 0;
    uint64_t count = 0;
    bool atomic = false;
  };
  struct Pipeline {
    uint64_t bytes = 0;  ///< Of the cache lines that it touched, each counted once.
    std::vector<RandomAccesses> random;
  };
  std::vector<Pipeline> pipelines;

  uint64_t bytes() const;
  uint64_t randomAccesses() const;
};

/// What a device's memory can do, for each second.
struct MemoryRates {
  double readBytes = 0;
  std::map<uint64_t, double> gathers;  ///< By the table's size in bytes, as is the next.
  std::map<uint64_t, double> atomics;
  double loadBytes = 0;  ///< From the host's memory: over the bus, for a GPU.

  /// By the built-in benchmarks "read", "gather", "atomics" and "transfers". Needs kiln::kiln.
  static MemoryRates measure(const device::Device& device);

  /// The least time in which the device could serve `traffic`. Within a pipeline the bytes and the
  /// random accesses overlap. An array counts at the best rate of any table from the next smaller
  /// size on.
  double floorMs(const QueryTraffic& traffic) const;
};

}  // namespace kiln::bench
