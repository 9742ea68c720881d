#pragma once

#include <mutex>
#include <span>
#include <vector>

#include "QueryEngine/Storage/OnDevice/DeviceColumn.h"
#include "QueryEngine/Storage/SegmentRoom.h"

namespace kiln {

/// One column of one part of a source, kept for every table that has the part. They are views of
/// the last column that was assembled from them, and so take no memory of their own. Thread-safe.
class KeptSegments {
 public:
  /// None until the part has been read.
  std::vector<Segment> get() const {
    const std::scoped_lock lock(mutex_);
    return segments_;
  }
  void set(std::vector<Segment> segments) {
    const std::scoped_lock lock(mutex_);
    segments_ = std::move(segments);
    onDevice_ = {};
  }

  /// Where the part lies in the last column that a device built from it, if that came later.
  struct DeviceRows {
    std::shared_ptr<const DeviceColumn> column;
    uint64_t first = 0;
  };
  DeviceRows onDevice() const {
    const std::scoped_lock lock(mutex_);
    return onDevice_;
  }
  void setOnDevice(DeviceRows rows) {
    const std::scoped_lock lock(mutex_);
    onDevice_ = std::move(rows);
  }

 private:
  mutable std::mutex mutex_;
  std::vector<Segment> segments_;
  DeviceRows onDevice_;
};

struct ColumnPart {
  KeptSegments* kept = nullptr;  ///< Null if it is not to be kept.
  std::vector<Segment> segments;
};

/// Joins parts into a column, and keeps their segments.
ColumnPtr assemble(const Type& type, std::vector<ColumnPart> parts, const LoadContext& workers,
                   ColumnDraft& draft);

/// Moves those of `parts` that are views of `column` to a temporary file, so that they do not keep
/// all of it in memory. If no file can take them, they are forgotten, as are those on a
/// device, which reads them again as quickly.
void setAside(std::span<KeptSegments* const> parts, const Column& column, ThreadPool& pool);

}  // namespace kiln
