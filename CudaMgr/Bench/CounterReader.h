#pragma once

#include <memory>
#include <vector>

#include "Shared/FunctionRef.h"
#include "kiln/bench/Report.h"
#include "kiln/device/Device.h"

struct CUpti_Profiler_Host_Object;

namespace kiln::bench {

/// A GPU's hardware counters, through the range profiler of the CUPTI that is installed.
class CounterReader {
 public:
  /// Counts the work that its argument queues, as the next range.
  using CountRange = FunctionRef<void(FunctionRef<void()>)>;

  /// @throws UnsupportedError  It is the CPU, there is no CUPTI, or the driver refuses.
  explicit CounterReader(device::Device gpu);

  /// The hardware has room for only some counters at once, so `pass` is called several times, and
  /// must do the same each time. Returns the counters of its first `mostRanges` ranges.
  std::vector<Counters> read(size_t mostRanges, FunctionRef<void(CountRange)> pass) const;

 private:
  std::vector<Counters> evaluate(const std::vector<uint8_t>& data) const;

  device::Device gpu_;
  std::shared_ptr<CUpti_Profiler_Host_Object> host_;
  std::vector<uint8_t> configuration_;
};

/// Of each counter apart, over at least one run.
Counters medianOf(std::vector<Counters> runs);

/// A blank line and a table of the rows that have counters; nothing if none has.
std::string counterTable(const std::vector<Measurement>& measurements);

}  // namespace kiln::bench
