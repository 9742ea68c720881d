#pragma once

#include <map>
#include <mutex>

#include "QueryEngine/Toolkit/UnitKernel.h"
#include "kiln/kernels/Validate.h"

namespace kiln::device {

/// What a check found in one range. It starts as zeros.
struct PatternFinding {
  uint64_t errors;
  /// The complement of the first wrong byte's offset * 256 + its value, so that one atomic maximum
  /// keeps the two together.
  uint64_t first;

  ValidationReport::Mismatch mismatch(const DataPattern& pattern, uint64_t generation) const {
    const uint64_t offset = ~first >> 8;
    return {offset, pattern.byteAt(offset, generation), static_cast<uint8_t>(~first)};
  }
};

/// One whole chunk to check.
struct PatternJob {
  uint64_t offset;
  uint64_t base;  ///< See `patternBase`.
};

/// All that a pattern's words depend on, besides their index and the pattern's kind.
uint64_t patternBase(const DataPattern& pattern, uint64_t generation);

/// The kernels that write and check one kind of pattern on one device. Thread-safe.
class PatternKernels {
 public:
  /// The bytes [offset, offset + bytes) of a pattern whose byte 0 is at the address `origin`.
  struct Range {
    uint64_t origin;
    uint64_t offset;
    size_t bytes;
    uint64_t base;
  };

  PatternKernels(Device device, DataPattern::Kind kind, size_t chunkBytes)
      : device_(std::move(device)), kind_(kind), chunkBytes_(chunkBytes) {}

  void fill(const Stream& stream, const Range& range);
  /// @param finding  The address of a `PatternFinding`.
  void check(const Stream& stream, const Range& range, uint64_t finding);
  /// @param jobs, findings  The addresses of `count` of each.
  void checkChunks(const Stream& stream, uint64_t origin, uint64_t jobs, size_t count,
                   uint64_t findings);

 private:
  enum class Task : uint8_t { Fill, Check, CheckChunks };

  void run(Task task, const Stream& stream, const Range& range, uint64_t finding);
  const UnitKernel& kernel(Task task, size_t unitBytes);
  void emitBody(Task task, size_t unitBytes, const UnitCode& code) const;

  Device device_;
  DataPattern::Kind kind_;
  size_t chunkBytes_;
  std::mutex mutex_;
  std::map<std::pair<Task, size_t>, UnitKernel> kernels_;
};

}  // namespace kiln::device
