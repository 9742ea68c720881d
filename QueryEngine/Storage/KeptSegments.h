#pragma once

#include <mutex>
#include <span>
#include <vector>

#include "QueryEngine/Storage/Segment.h"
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
  }

 private:
  mutable std::mutex mutex_;
  std::vector<Segment> segments_;
};

struct ColumnPart {
  KeptSegments* kept = nullptr;  ///< Null if it is not to be kept.
  std::vector<Segment> segments;
};

/// Joins parts into a column, and keeps their segments.
ColumnPtr assemble(const Type& type, std::vector<ColumnPart> parts, const LoadContext& workers,
                   ColumnDraft& draft);

/// Moves those of `parts` that are views of `column` to a temporary file, so that they do not keep
/// all of it in memory. If no file can take them, they are forgotten.
void setAside(std::span<KeptSegments* const> parts, const Column& column, ThreadPool& pool);

}  // namespace kiln
