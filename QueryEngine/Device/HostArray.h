#pragma once

#include <memory>
#include <mutex>
#include <optional>

#include "QueryEngine/Device/MemoryBudget.h"
#include "kiln/device/Buffer.h"

namespace kiln {

/// Host memory for stored data that moves to a temporary file when its budget runs short. Its
/// address stays the same, so readers never notice. Thread-safe.
class HostArray final : public Evictable {
 public:
  /// Smaller arrays are plain host memory, and are not counted.
  static constexpr size_t kLeastBytes = size_t{64} << 10;

  /// Like `allocateHost`, but in a file from the start if `budget` has no room, or is null.
  /// @throws OutOfMemoryError  The disk has none either.
  static DeviceMemory allocate(size_t bytes, MemoryBudget* budget);

  /// The array into which `pointer` points, if any. It lives as long as `pointer`.
  static HostArray* of(const std::shared_ptr<void>& pointer);

  HostArray() = default;
  ~HostArray() override;

  size_t bytes() const { return bytes_; }
  /// Whether its memory counts against `budget`.
  bool belongsTo(const MemoryBudget& budget) const { return budget_.get() == &budget; }
  /// False too if it never had room for the array itself.
  bool budgetHasRoomFor(uint64_t bytes) const;

  /// Gives up the bytes beyond these, which were never written. Only before `seal`.
  void shrinkTo(size_t bytes);
  /// Says that nothing is written any more, so that it may be evicted.
  void seal();
  bool evict() override;

  /// A pointer like `pointer` that keeps the array in memory; null if it is in a file.
  static std::shared_ptr<void> hold(const std::shared_ptr<void>& pointer);

  /// The same, but one at which the device's kernels and copies can read: a GPU's needs the
  /// array pinned, which it then stays. Null if it cannot be.
  static std::shared_ptr<void> map(const std::shared_ptr<void>& pointer, ComputeDevice& device);
  static bool isPinned(const std::shared_ptr<void>& pointer);

  /// Of an array in a file: hands the pages around these bytes back to the system's file cache.
  void dropPages(const void* first, size_t bytes) const;
  /// The same for all of every such array, for a host that is judged by its resident set.
  static void dropAllPages();
  /// The same, for long loops to call often: it does nothing if that has lately taken much time.
  static void dropPagesIfDue();

 private:
  struct Owner;

  char* start_ = nullptr;
  size_t bytes_ = 0;
  size_t mappedBytes_ = 0;  ///< Whole pages, the padding included.
  std::shared_ptr<MemoryBudget> budget_;
  DeviceMemory block_;  ///< Of the host's pool; none if it was in a file from the start.

  std::mutex mutex_;
  DeviceMemory charge_;
  std::atomic<bool> inFile_ = false;
  std::atomic<bool> sealed_ = false;
  std::atomic<size_t> holders_ = 0;
  std::optional<device::Buffer> pinned_;
};

/// Whether the machine would run short, whatever a budget says: others use its memory too.
bool hostLacks(size_t bytes);

}  // namespace kiln
