#pragma once

#include <span>
#include <vector>

#include "QueryEngine/Codegen/Program.h"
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
  uint64_t heapAddress = 0;  ///< On the device, where `values` point. Both are 0 on the CPU.

  /// Some of its rows in Arrow's layout.
  /// @param arena  If given, it supplies the large buffers.
  /// @throws ExecutionError  They have too much text for one array.
  /// @throws UnsupportedError  An interval is too long for Arrow.
  Owned<ArrowArray> widen(uint64_t first, uint64_t rows, SegmentArena* arena = nullptr) const;
};

/// Brings columns of a finished run within the host's reach, waiting once unless they are large.
/// They last until this is dropped, or another is made for the frame.
class NarrowResult {
 public:
  NarrowResult(const Program& program, std::span<const ResultColumn> columns, Frame& frame);

  const std::vector<NarrowColumn>& columns() const { return columns_; }

 private:
  std::vector<NarrowColumn> columns_;
  DeviceMemory copy_;
};

}  // namespace kiln
