#pragma once

#include "QueryEngine/Device/CopyLane.h"
#include "QueryEngine/Execution/Memory/Residency.h"

namespace kiln {

/// Brings the arrays that one pipeline scans from the host, a chunk of rows at a time, through two
/// buffers: one fills while a kernel reads the other.
class ChunkStream {
 public:
  /// Null if the pipeline scans nothing that is on the host.
  /// @param maxRows  Of a launch.
  static std::unique_ptr<ChunkStream> open(const Pipeline& pipeline, const BoundInputs& inputs,
                                           Frame& frame, uint64_t maxRows);

  using Arrays = std::vector<std::pair<Slot, const HostResidentArray*>>;
  ChunkStream(Arrays arrays, Frame& frame, uint64_t rows, uint64_t maxRows);
  ~ChunkStream();

  uint64_t chunkRows() const { return chunkRows_; }

  /// Starts to copy the chunk that begins at a row, and returns its bytes. The kernel of the chunk
  /// two before must have ended.
  uint64_t fetch(uint64_t begin);
  /// Points the arrays' slots so that the next launch finds the chunk fetched last at its own rows.
  void expose();

 private:
  struct Span {
    uint64_t offset;
    uint64_t bytes;
  };
  Span spanOf(const HostResidentArray& array, uint64_t begin) const;
  uint64_t bufferBytes() const;
  DeviceMemory allocateBuffers();

  Arrays arrays_;
  Frame& frame_;
  uint64_t rows_;
  uint64_t chunkRows_;
  std::vector<uint64_t> addresses_;  ///< Where each array would start, for the chunk fetched last.
  DeviceMemory buffers_;
  CopyLane lane_;  ///< Last, so that no copy outlives the buffers.
};

}  // namespace kiln
