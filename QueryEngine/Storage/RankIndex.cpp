#include "QueryEngine/Storage/RankIndex.h"

#include "QueryEngine/Storage/Distinct.h"

namespace kiln {

bool suitsRankIndex(const Segment& whole) {
  const ColumnStatistics& statistics = whole.statistics;
  return whole.encoding.kind == Encoding::Kind::Integer && statistics.sorted &&
         !statistics.sequential && whole.rows > 0 && whole.rows <= UINT32_MAX &&
         statistics.range.span() <= UInt128{kMaxBitsPerRow} * whole.rows;
}

RankIndexShape::RankIndexShape(const Segment& whole)
    : shift(static_cast<uint64_t>(whole.encoding.base) -
            static_cast<uint64_t>(whole.statistics.range.min)),
      step(static_cast<uint64_t>(whole.encoding.step)),
      words(static_cast<uint64_t>(whole.statistics.range.span()) / 32 + 1) {}

DeviceMemory makeRankIndex(const Segment& whole, ComputeDevice& device, const StopToken& stop) {
  const RankIndexShape shape(whole);
  const auto keyAt = [&](uint64_t row) { return shape.shift + shape.step * whole.storedAt(row); };
  const DeviceMemory index = allocateHost(8 * shape.words);
  LoadContext{device.threadPool(), stop}.forEachRange(
      shape.words, [&](uint64_t begin, uint64_t end) {
        fillRankIndex(keyAt, whole.rows, static_cast<uint64_t*>(index.owner.get()), begin, end);
      });
  return device.makeResident(index, stop);
}

}  // namespace kiln
