#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <list>
#include <mutex>

#include "Shared/StopToken.h"

namespace kiln {

/// Lets work start, in its order of arrival, when the memory that it expects to need is not
/// promised to other work. Thread-safe.
class Admission {
 public:
  explicit Admission(uint64_t limitBytes) : limit_(limitBytes) {}

  /// Waits for its turn, and keeps it while it lives. A thread holds one at a time.
  class Turn {
   public:
    /// @param bytes  The limit or more to work alone.
    /// @throws InterruptedError
    [[nodiscard]] Turn(Admission& admission, uint64_t bytes, const StopToken& stop);
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn();

   private:
    Admission& admission_;
    uint64_t bytes_;
  };

  void setLimit(uint64_t bytes);

  /// How many are waiting for their turn.
  size_t waiting() const;

 private:
  bool fits(uint64_t bytes) const { return promised_ == 0 || promised_ + bytes <= limit_; }

  std::atomic<uint64_t> limit_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  uint64_t promised_ = 0;
  std::list<const Turn*> line_;
};

}  // namespace kiln
