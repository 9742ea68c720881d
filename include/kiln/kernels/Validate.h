#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>

#include "kiln/device/Buffer.h"

namespace kiln::device {

/// An endless sequence of little-endian 64-bit words. Each generation is another sequence, so that
/// data left from an earlier write does not pass.
struct DataPattern {
  enum class Kind : uint8_t {
    Constant,  ///< Every word is `value + generation`.
    Counting,  ///< Word i is `value + generation + i`.
    Random,    ///< Seeded with `value + generation`.
  };
  Kind kind = Kind::Random;
  uint64_t value = 0;

  uint64_t wordAt(uint64_t index, uint64_t generation = 0) const;
  uint8_t byteAt(uint64_t offset, uint64_t generation = 0) const;
};

struct ValidationReport {
  struct Mismatch {
    uint64_t offset;
    uint8_t expected;
    uint8_t actual;
    uint64_t writer = 0;  ///< In whose buffer it is; see `Validator::start`.
  };
  uint64_t chunks = 0;  ///< Checked to a verdict, as are `bytes`.
  uint64_t bytes = 0;
  uint64_t errors = 0;  ///< Wrong bytes.
  /// The lowest offset, of the earliest pass that found an error.
  std::optional<Mismatch> firstMismatch;

  uint64_t races = 0;         ///< Checks that failed while the writer took the chunk back.
  uint64_t staleRetries = 0;  ///< Checks that failed, of chunks that were right when read again.
};

struct ValidatorOptions {
  size_t chunkBytes = size_t{1} << 20;
  /// In the background: how often a wrong chunk is read again before it counts as an error, and the
  /// rest before each retry and after a pass that found nothing to do.
  unsigned retries = 3;
  std::chrono::microseconds pause{200};
};

/// Checks buffers against a pattern where they are, with the kernels of one device. It is fastest
/// when addresses and chunks are multiples of 16 bytes. For one thread at a time.
class Validator {
 public:
  Validator(const Device& device, DataPattern pattern, ValidatorOptions options = {});
  Validator(Validator&&) noexcept;
  Validator& operator=(Validator&&) noexcept;
  /// Stops, and waits for queued work.
  ~Validator();

  /// Queues the writing of the pattern, from its byte `offset` on.
  void fill(const Stream& stream, const Buffer& part, uint64_t offset = 0, uint64_t generation = 0);

  /// Checks all of `data` after the work on `stream`, and waits.
  ValidationReport check(const Stream& stream, const Buffer& data, uint64_t generation = 0);

  /// Follows a writer from a thread and a stream of its own, in short launches.
  ///
  /// `markers` has a uint64_t for each chunk of `data`. The writer sets it to 0 before it changes
  /// the chunk, and afterwards to the generation that it wrote, from 1 on. A chunk is checked once
  /// for each generation that the validator sees.
  /// @param writer  The caller's id for it. Further calls add writers, each with its own buffers.
  /// @throws InputError  It follows that writer already, or the markers do not fit.
  void start(const Buffer& data, const Buffer& markers, uint64_t writer = 0);
  /// The figures since `start`, of all writers. The first mismatch is that of the lowest id.
  ValidationReport report() const;
  /// The same of one.
  /// @throws InputError  There is no such writer.
  ValidationReport report(uint64_t writer) const;
  /// Checks the chunks that are ready by now, and ends. Rethrows what made the thread fail.
  ValidationReport stop();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace kiln::device
