#pragma once

#include <mutex>
#include <optional>
#include <span>
#include <tuple>
#include <vector>

#include "QueryEngine/Storage/LoadContext.h"
#include "QueryEngine/Storage/Segment.h"

namespace kiln {

/// The arrays of a flat column, filled while its parts are still being read. A part moves here as
/// soon as all before it have, so its own memory serves the next, and is not new to the process.
/// Thread-safe.
class StringDraft {
 public:
  /// @param mostBytes  A guess. Parts beyond it stay where they are, as all do if the first has a
  ///   dictionary.
  StringDraft(size_t parts, uint64_t rows, uint64_t mostBytes, const LoadContext& workers)
      : rows_(rows), mostBytes_(mostBytes), workers_(workers), parts_(parts) {}

  /// This call or a later one may make the segments views of the arrays. Not every part need be
  /// added.
  void add(size_t part, std::span<Segment> segments);
  /// For the first segments of a part that is yet to be added. They move now, if it is the next.
  void addEarly(size_t part, std::span<Segment> segments);

  /// Once every `add` has returned: the arrays, if they have all rows, as `allocateFlat` would
  /// have made them.
  std::optional<Segment> whole() const;

 private:
  using Moves = std::vector<std::tuple<Segment*, uint64_t, uint64_t>>;

  /// For those segments of the next part that have no place yet.
  bool place(std::span<Segment> segments, Moves& moves);
  void move(const Moves& moves, std::unique_lock<std::mutex> lock);
  /// Finds room for the next segment, behind `row_` and `byte_`.
  bool hasRoomFor(const Segment& segment);

  const uint64_t rows_;
  const uint64_t mostBytes_;
  const LoadContext& workers_;
  std::mutex mutex_;
  std::vector<std::span<Segment>> parts_;  ///< Empty until added.
  size_t next_ = 0;
  size_t placed_ = 0;  ///< Of the segments of that part.
  uint64_t row_ = 0;
  uint64_t byte_ = 0;
  Segment flat_;
};

/// A flat segment whose offsets, but for the last, and bytes are still to be written.
Segment allocateFlat(uint64_t rows, uint64_t totalBytes, const LoadContext& workers);

/// Copies the strings to `start` in the bytes of `flat`, as its rows from `firstRow` on, and makes
/// the segment a view of those.
void moveStrings(Segment& segment, const Segment& flat, uint64_t firstRow, uint64_t start);

}  // namespace kiln
