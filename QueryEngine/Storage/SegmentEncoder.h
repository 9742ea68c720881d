#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>

#include "QueryEngine/Storage/ArrowReader.h"
#include "QueryEngine/Storage/Segment.h"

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
  std::function<DeviceMemory(size_t)> allocateBlock_;
  std::mutex mutex_;
  DeviceMemory block_;
  size_t used_ = 0;
};

/// Gives up to `kSegmentRows` rows their narrowest encoding. `staged` is used up.
/// @throws InputError  A value is not one of the type's. The caller adds the column's name.
Segment encodeSegment(const Type& type, StagedRows& staged, SegmentArena& arena);

/// The entries of a dictionary, for `encodeCodes`: any number but 0, and none of them NULL.
/// @throws InputError  As `encodeSegment`.
Segment encodeEntries(const Type& type, StagedRows& staged, SegmentArena& arena);

/// The rows that `codes` pick from `entries`, with the NULLs of `staged`. Strings stay codes.
/// @param codes  Used up. Each but a NULL's lies within the entries.
Segment encodeCodes(const std::shared_ptr<const Segment>& entries, std::span<uint32_t> codes,
                    const StagedRows& staged, SegmentArena& arena);

/// A segment that points at `ArrowReader::plainValues` and keeps `owner`, if it can stand for them.
/// Building the column then makes the only copy.
/// @throws InputError  As `encodeSegment`.
std::optional<Segment> viewSegment(const Type& type, std::span<const std::byte> values, size_t rows,
                                   const std::shared_ptr<const void>& owner);

}  // namespace kiln
