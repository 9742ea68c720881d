#include "QueryEngine/Storage/KeptSegments.h"

#include <utility>

#include "QueryEngine/Device/HostArray.h"
#include "QueryEngine/Storage/ColumnBuilder.h"
#include "kiln/Error.h"

namespace kiln {
namespace {

/// Where a copy of a segment puts its arrays, each aligned, and the strings last and padded.
struct PackedLayout {
  explicit PackedLayout(const Segment& segment)
      : isFlat(segment.encoding.kind == Encoding::Kind::Flat),
        validity(aligned(segment.encoding.bytesFor(segment.rows))),
        bytes(validity + aligned(segment.validity ? 8 * wordsForBits(segment.rows) : 0)),
        end(bytes + aligned(isFlat ? segment.statistics.totalBytes + 8 : 0)) {}

  static size_t aligned(size_t size) { return (size + 63) / 64 * 64; }

  bool isFlat;
  size_t validity;
  size_t bytes;
  size_t end;
};

/// Points a view of a column at a copy of its rows.
void moveSegment(Segment& segment, const std::shared_ptr<void>& block, size_t offset) {
  const PackedLayout layout(segment);
  char* const to = static_cast<char*>(block.get()) + offset;
  if (layout.isFlat) {
    const uint64_t start = segment.storedAt(0);
    std::vector<uint64_t> offsets(segment.rows + 1);
    unpack(segment.values.get(), segment.encoding.width, 0, 1, offsets);
    pack(offsets, start, 1, segment.encoding.width, to);
    std::memcpy(to + layout.bytes, static_cast<const char*>(segment.bytes.get()) + start,
                segment.statistics.totalBytes);
    segment.bytes = {block, to + layout.bytes};
  } else {
    std::memcpy(to, segment.values.get(), segment.rows * segment.encoding.width);
  }
  segment.values = {block, to};
  if (!segment.validity) return;
  auto* const words = reinterpret_cast<uint64_t*>(to + layout.validity);
  std::fill_n(words, wordsForBits(segment.rows), 0);
  orBits(words, 0, segment.validity.get(), segment.validityOffset, segment.rows);
  segment.validity = {block, words};
  segment.validityOffset = 0;
}

}  // namespace

ColumnPtr assemble(const Type& type, std::vector<ColumnPart> parts, const LoadContext& workers,
                   ColumnDraft& draft) {
  std::vector<Segment> segments;
  for (ColumnPart& part : parts) std::ranges::move(part.segments, std::back_inserter(segments));
  const auto column = buildColumn(type, std::move(segments), workers, &draft);
  auto next = column->segments().begin();
  for (const ColumnPart& part : parts) {
    const auto first = std::exchange(next, next + std::ssize(part.segments));
    if (part.kept != nullptr) part.kept->set({first, next});
  }
  return column;
}

void setAside(std::span<KeptSegments* const> parts, const Column& column, ThreadPool& pool) {
  if (dynamic_cast<const DeviceColumn*>(&column) != nullptr) {
    for (KeptSegments* part : parts) {
      if (part->onDevice().column.get() == &column) part->setOnDevice({});
    }
    return;
  }
  const std::shared_ptr<void> array = column.hostArrays().values.owner;
  std::vector<ColumnPart> views;
  std::vector<size_t> offsets{0};
  for (KeptSegments* part : parts) {
    std::vector<Segment> segments = part->get();
    if (segments.empty()) continue;
    if (segments[0].values.owner_before(array) || array.owner_before(segments[0].values)) continue;
    size_t end = offsets.back();
    for (const Segment& segment : segments) end += PackedLayout(segment).end;
    offsets.push_back(end);
    views.push_back({part, std::move(segments)});
  }
  if (views.empty()) return;

  std::shared_ptr<void> block;
  try {
    block = HostArray::allocate(offsets.back(), nullptr).owner;
  } catch (const OutOfMemoryError&) {
    for (const ColumnPart& view : views) view.kept->set({});
    return;
  }
  pool.parallelFor(views.size(), [&](size_t i) {
    size_t offset = offsets[i];
    for (Segment& segment : views[i].segments) {
      moveSegment(segment, block, std::exchange(offset, offset + PackedLayout(segment).end));
    }
    views[i].kept->set(std::move(views[i].segments));
  });
  if (HostArray* filed = HostArray::of(block)) filed->seal();
}

}  // namespace kiln
