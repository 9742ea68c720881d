#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "QueryEngine/Storage/Column.h"
#include "QueryEngine/Storage/StringDraft.h"

// Where segments are stored while a column loads.

namespace kiln {

/// Cuts the memory of one column's segments from large blocks, which take far fewer page faults,
/// and go back to the system as soon as their last segment is dropped. Thread-safe.
class SegmentArena {
 public:
  explicit SegmentArena(std::function<DeviceMemory(size_t)> allocateBlock = allocateHost)
      : allocateBlock_(std::move(allocateBlock)) {}

  /// Eight bytes past the end may be read.
  std::shared_ptr<void> allocate(size_t bytes);

 private:
  struct Block {
    DeviceMemory memory;
    size_t used = 0;
  };

  std::function<DeviceMemory(size_t)> allocateBlock_;
  std::mutex mutex_;
  /// Threads that first touch one huge page together would each clear a copy of it.
  std::map<std::thread::id, Block> blocks_;
};

/// A column's array, made from a guess at its encoding before its rows are read. Segments that fit
/// the guess are stored at their place in it, and if the guess was right `buildColumn` has nothing
/// to copy. A wrong one costs only that copy. Thread-safe.
class ColumnDraft {
 public:
  /// What a file says of the column. Nothing relies on it.
  struct Claims {
    std::optional<Range> range;  ///< Of integers.
    uint64_t stringBytes = 0;    ///< At most.
  };

  ColumnDraft(size_t parts, uint64_t rows, const Claims& claims, const LoadContext& workers)
      : strings(parts, rows, claims.stringBytes, workers),
        rows_(rows),
        range_(claims.range),
        workers_(workers) {}

  /// The array's encoding, if it can hold these integers. The first ones suggest its step.
  std::optional<Encoding> encodingFor(const Range& range, uint64_t divisor);

  /// Null unless the array has this encoding. The first to ask for one that is not of integers
  /// gets it.
  std::shared_ptr<void> placeOf(const Encoding& encoding, uint64_t row);

  StringDraft strings;

 private:
  void settle(FunctionRef<Encoding()> guess);

  const uint64_t rows_;
  const std::optional<Range> range_;
  const LoadContext& workers_;
  std::mutex mutex_;
  std::optional<Encoding> encoding_;
  std::shared_ptr<void> values_;  ///< Null if memory is short.
};

/// Where one segment goes.
struct SegmentRoom {
  SegmentArena& arena;
  ColumnDraft* draft = nullptr;
  std::optional<uint64_t> firstRow;  ///< In the draft; none for the entries of a dictionary.
  std::optional<size_t> part;        ///< In the draft's `strings`.

  /// For integers that span at most 64 bits.
  Encoding encodingFor(const Range& range, uint64_t divisor) const;
  std::shared_ptr<void> allocateValues(const Encoding& encoding, uint64_t rows) const;
};

/// The narrowest encoding of a column of integers, and of those the one that is cheapest to decode.
Encoding chooseEncoding(const Range& range, uint64_t divisor);

}  // namespace kiln
