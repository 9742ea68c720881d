#pragma once

#include <vector>

#include "QueryEngine/Codegen/Program.h"
#include "Shared/FunctionRef.h"
#include "kiln/ArrowAbi.h"

namespace kiln {

class SegmentArena;

/// One result column where the host can read it, still narrow.
struct NarrowColumn {
  const ResultColumn* source;
  const std::byte* values = nullptr;
  const std::byte* lengths = nullptr;
  const std::byte* nulls = nullptr;
  const std::byte* heap = nullptr;
  uint64_t heapAddress = 0;    ///< On the device, where `values` point. Both are 0 on the CPU.
  std::shared_ptr<void> gift;  ///< If set, it owns `values`, which `widen` may change and keep.

  /// Some of its rows in Arrow's layout.
  /// @param arena  If given, it supplies the large buffers.
  /// @throws ExecutionError  They have too much text for one array.
  /// @throws UnsupportedError  An interval is too long for Arrow.
  Owned<ArrowArray> widen(uint64_t first, uint64_t rows, SegmentArena* arena = nullptr) const;
};

/// Brings columns of a finished run within the host's reach, waiting once unless they are large.
/// They last until this is dropped, or another is made for the frame. `from` must outlive this.
class NarrowResult {
 public:
  /// @param byPieces  A large result's arrays stay on the GPU, until `view` asks for a piece.
  NarrowResult(const HostRows& from, Frame& frame, bool byPieces = false);

  /// The most rows that one `view` of the column may take; 0 if they are on the host already.
  uint64_t rowsAtOnce(size_t column) const;

  /// Calls `read` with a column that starts at row `first`. Thread-safe.
  void view(size_t column, uint64_t first, uint64_t rows,
            FunctionRef<void(const NarrowColumn&)> read) const;

 private:
  std::vector<NarrowColumn> columns_;
  DeviceMemory copy_;
  Queue* piecesFrom_ = nullptr;  ///< If set, only the heap is on the host.
};

}  // namespace kiln
