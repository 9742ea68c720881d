#include "QueryEngine/Execution/Memory/ChunkStream.h"

#include <algorithm>

#include "QueryEngine/Storage/Segment.h"

namespace kiln {
namespace {

using Part = HostResidentArray::Part;

constexpr uint64_t kArrayAlignment = 256;
/// Over a millisecond of copying, beside which a launch and a wait are nothing.
constexpr uint64_t kMostChunkBytes = uint64_t{64} << 20;

uint64_t alignUp(uint64_t bytes) {
  return (bytes + kArrayAlignment - 1) / kArrayAlignment * kArrayAlignment;
}

uint64_t rowsPerChunk(const ChunkStream::Arrays& arrays, uint64_t limitBytes, uint64_t maxRows) {
  uint64_t rowBytes = 0;
  for (const auto& [slot, array] : arrays) {
    const Column& column = *array->column;
    if (array->part == Part::Bytes) rowBytes += column.statistics().totalBytes / column.rows();
    rowBytes += array->part == Part::Values ? column.encoding().width : 1;
  }
  const uint64_t rows =
      std::min(limitBytes / 32, kMostChunkBytes) / std::max<uint64_t>(rowBytes, 1);
  return std::max<uint64_t>(std::min(rows, maxRows) / Grain::kAlignment, 1) * Grain::kAlignment;
}

uint64_t stringOffset(const Column& column, uint64_t row) {
  return Segment{.encoding = column.encoding(), .values = column.hostArrays().values.owner}
      .storedAt(row);
}

}  // namespace

std::unique_ptr<ChunkStream> ChunkStream::open(const Pipeline& pipeline, const BoundInputs& inputs,
                                               Frame& frame, uint64_t maxRows) {
  Arrays arrays;
  for (const auto& [slot, array] : inputs.streamed) {
    if (std::ranges::binary_search(pipeline.scanned, slot)) arrays.emplace_back(slot, &array);
  }
  if (arrays.empty() || frame[pipeline.rows] == 0) return nullptr;
  return std::make_unique<ChunkStream>(std::move(arrays), frame, frame[pipeline.rows], maxRows);
}

ChunkStream::ChunkStream(Arrays arrays, Frame& frame, uint64_t rows, uint64_t maxRows)
    : arrays_(std::move(arrays)),
      frame_(frame),
      rows_(rows),
      chunkRows_(rowsPerChunk(arrays_, frame.device().memoryUse().limit, maxRows)),
      buffers_(allocateBuffers()),
      lane_(frame.device(), frame.queue()) {}

ChunkStream::~ChunkStream() {
  for (const auto& [slot, array] : arrays_) frame_[slot] = array->mapped;
}

ChunkStream::Span ChunkStream::spanOf(const HostResidentArray& array, uint64_t begin) const {
  const uint64_t end = std::min(begin + chunkRows_, rows_);
  const Encoding& encoding = array.column->encoding();
  if (array.part == Part::Validity) return {begin / 8, (end - begin + 7) / 8};
  if (array.part == Part::Values) return {encoding.offsetOf(begin), encoding.bytesFor(end - begin)};
  const uint64_t first = stringOffset(*array.column, begin) / kArrayAlignment * kArrayAlignment;
  return {first, stringOffset(*array.column, end) - first};
}

uint64_t ChunkStream::bufferBytes() const {
  uint64_t most = 0;
  for (uint64_t begin = 0; begin < rows_; begin += chunkRows_) {
    uint64_t bytes = 0;
    for (const auto& [slot, array] : arrays_) bytes += alignUp(spanOf(*array, begin).bytes);
    most = std::max(most, bytes);
  }
  return most;
}

DeviceMemory ChunkStream::allocateBuffers() {
  // Chunks were sized for strings of average length.
  const uint64_t affordable = frame_.device().memoryUse().limit / 8;
  while (chunkRows_ > Grain::kAlignment && bufferBytes() > affordable) {
    chunkRows_ = chunkRows_ / Grain::kAlignment / 2 * Grain::kAlignment;
  }
  return frame_.queue().allocate(2 * bufferBytes());
}

uint64_t ChunkStream::fetch(uint64_t begin) {
  uint64_t to = buffers_.address() + begin / chunkRows_ % 2 * (buffers_.bytes / 2);
  uint64_t bytes = 0;
  addresses_.clear();
  for (const auto& [slot, array] : arrays_) {
    const Span span = spanOf(*array, begin);
    lane_.copy(to, array->host, array->mapped, span.offset, span.bytes);
    addresses_.push_back(to - span.offset);
    to += alignUp(span.bytes);
    bytes += span.bytes;
  }
  return bytes;
}

void ChunkStream::expose() {
  lane_.handOver();
  for (size_t i = 0; i < arrays_.size(); ++i) frame_[arrays_[i].first] = addresses_[i];
}

}  // namespace kiln
