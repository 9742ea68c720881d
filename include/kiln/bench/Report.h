#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace kiln::bench {

/// A parameter, and the values that a sweep gives it.
struct Axis {
  std::string name;
  std::vector<std::string> values;

  /// Reads "NAME=A,B,C". An item may be a range: "1Ki..1Mi" doubles, "1Ki..1Mi:x4" multiplies by 4,
  /// and "32..256:+32" adds.
  /// @throws InputError
  static Axis parse(std::string_view text);
};

/// One value of each axis.
struct SweepPoint {
  std::vector<std::pair<std::string, std::string>> values;

  /// Null if there is no such parameter.
  const std::string* find(std::string_view name) const;
  /// Works out integer arithmetic over the parameters, such as "(n + 255) / 256". Numbers may end
  /// in k, M, G, Ki, Mi or Gi, and then B.
  /// @throws InputError
  int64_t number(std::string_view expression) const;
  /// Such as "size=1Mi block=256".
  std::string label() const;
};

/// Every combination, with the last axis varying fastest. No axis gives one empty point.
std::vector<SweepPoint> sweep(const std::vector<Axis>& axes);

struct Timing {
  double medianMs = 0;
  double minMs = 0;
  double maxMs = 0;
  double spread = 0;  ///< The interquartile range, as a share of the median.
  unsigned samples = 0;

  /// @param samplesMs  At least one.
  static Timing of(std::vector<double> samplesMs);
};

/// Of a kernel on a GPU.
struct KernelUse {
  unsigned blockSize = 0;
  unsigned registers = 0;
  uint64_t sharedBytes = 0;
  double occupancy = 0;  ///< The share of the device's threads that can be resident.
};

/// What a GPU's hardware counted in one run.
struct Counters {
  uint64_t memoryReadBytes = 0;
  uint64_t memoryWrittenBytes = 0;
  uint64_t l2Bytes = 0;
  uint64_t l1Bytes = 0;
  double l2HitRate = 0;  ///< A share of 1, as are the next two.
  double l1HitRate = 0;
  double achievedOccupancy = 0;
};

struct Measurement {
  std::string name;
  SweepPoint parameters;
  std::optional<Timing> cold;  ///< Single runs, each after the last-level cache was flushed.
  std::optional<Timing> hot;   ///< With the caches as earlier runs left them.
  unsigned batch = 1;          ///< The runs, back to back, that one hot sample is the mean of.
  uint64_t bytes = 0;          ///< Read and written by one run; 0 if unknown, as is the next.
  uint64_t items = 0;
  bool crossesBus = false;  ///< Then its bytes are not measured against the device's peak.
  std::optional<KernelUse> kernel;
  std::string warning;  ///< Such as that the GPU was throttled.
  std::string error;    ///< Why there is no time.

  /// By the host's clock, from the call that queues one hot run until it is seen to have ended.
  std::optional<Timing> host;
  uint64_t flops = 0;  ///< The floating-point operations of one run; 0 if unknown.
  std::optional<Counters> counters;

  /// Among variants: see `Search`.
  enum class Verdict : uint8_t { None, Baseline, Faster, Same, Slower, Best, Dropped };
  Verdict verdict = Verdict::None;
  double ratio = 0;  ///< Its time over that of the baseline, or of the best.

  /// By the cold time, or else the hot one; 0 with neither.
  double bytesPerSecond() const;
  double itemsPerSecond() const;
  double flopsPerSecond() const;
};

struct Report {
  std::string device;
  double peakBytesPerSecond = 0;  ///< Of a large read in the same run; 0 if nothing needed it.
  std::vector<Measurement> measurements;
  double peakFlopsPerSecond = 0;  ///< Of a GPU's fp32 multiply-adds, if some work states its flops.

  std::string table() const;
  std::string csv() const;
  std::string json() const;
  /// A line chart for each sweep over a number, and bars for the rest.
  std::string svg() const;
  /// An SVG of each row's flops a second against its flops for each byte, under the two peaks. The
  /// bytes are those that memory moved if there are counters, and else the stated ones.
  /// @throws InputError  No row has both flops and bytes.
  std::string roofline() const;
};

enum class Change : uint8_t { WithinNoise, Faster, Slower };

/// A difference counts if it exceeds `threshold`, a share of `before`, and also the mean of the two
/// interquartile ranges plus the uncertainty of the medians.
Change compare(const Timing& before, const Timing& after, double threshold = 0.02);

/// Such as "12.3 us" or "1.50 s".
std::string formatTime(double milliseconds);

}  // namespace kiln::bench
