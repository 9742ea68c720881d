#pragma once

#include "QueryEngine/Storage/OnDevice/ColumnWork.h"
#include "QueryEngine/Storage/OnDevice/DeviceColumn.h"

namespace kiln {

/// Builds one column on `LoadContext::device`: kernels stage its rows in any order, and `finish`
/// measures and encodes them. For one thread at a time.
class ColumnStage {
 public:
  struct Shape {
    Type type;
    uint64_t rows = 0;
    bool mayHaveNulls = false;
    /// Of integers. They are staged in the width of this range, and one beyond that is a failure.
    std::optional<Range> claimed;
    uint64_t entries = 0;      ///< Of strings.
    uint64_t stringBytes = 0;  ///< About what those lie in.
    bool pointsAtUuids = false;
  };

  /// Calls `stageRows`, and gives the column. Null if the host must load it: a kernel has failed,
  /// a value is beyond 64 bits or its type, or the device lacks the memory.
  static std::shared_ptr<const DeviceColumn> build(const Shape& shape, const LoadContext& workers,
                                                   FunctionRef<void(ColumnStage&)> stageRows);

  const staging::Staging& staging() const { return staging_; }
  const ColumnWork& work() const { return work_; }
  /// Whether staged rows refer to memory that must be kept.
  bool pointsAtInput() const { return shape_.type.isString() || shape_.pointsAtUuids; }
  /// The most that should be sent or allocated for one round.
  uint64_t roundBytes() const;

  /// Begins a round of kernels. Copies what `fill` makes to the device while the round before runs,
  /// and then waits for that one and drops its memory. Null if it has failed.
  uint8_t* send(size_t bytes, Queue::Fill fill);
  /// Memory for the round.
  uint8_t* allocate(size_t bytes);
  template <typename Job>
  const Job* upload(const std::vector<Job>& jobs) {
    return static_cast<const Job*>(upload(jobs.data(), jobs.size() * sizeof(Job)));
  }
  /// Keeps some memory of the round to the end, since staged strings lie in it.
  void keep(const void* start);
  /// Waits for the kernels.
  bool hasFailed() const;
  void fail();

 private:
  ColumnStage(const Shape& shape, const Encoding& staged, const LoadContext& workers);

  const void* upload(const void* from, size_t bytes);
  std::shared_ptr<const DeviceColumn> finish();

  const Shape& shape_;
  const LoadContext& workers_;
  Encoding staged_;
  /// Before the queues, which wait for their work before this goes.
  std::vector<DeviceMemory> round_;
  std::vector<DeviceMemory> kept_;
  ColumnWork work_;
  std::unique_ptr<Queue> copies_;
  ColumnArrays arrays_;
  staging::Staging staging_;
};

/// Of pieces that lie in order, each with its `offset` and `bytes`: calls `visit(piece, skipped,
/// done, count)` for the `count` bytes after `skipped` of its own that lie `done` into a stretch.
template <typename Piece, typename Visit>
void forEachOverlap(const std::vector<Piece>& pieces, uint64_t offset, uint64_t bytes,
                    const Visit& visit) {
  const auto endOf = [](const Piece& piece) { return piece.offset + piece.bytes; };
  for (auto piece = std::ranges::upper_bound(pieces, offset, {}, endOf);
       piece != pieces.end() && piece->offset < offset + bytes; ++piece) {
    const uint64_t first = std::max(offset, piece->offset);
    visit(*piece, first - piece->offset, first - offset,
          std::min(offset + bytes, endOf(*piece)) - first);
  }
}

/// What `load` gives for each of `count` columns. A few load at once, so that one's kernels hide
/// behind the others' copies.
std::vector<ColumnPtr> loadDeviceColumns(size_t count, FunctionRef<ColumnPtr(size_t)> load);

}  // namespace kiln
