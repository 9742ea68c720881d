#include <bit>

#include "QueryEngine/Storage/Segment.h"
#include "Shared/Log.h"

namespace kiln {
namespace {

constexpr uint64_t kAlignment = 256;

std::shared_ptr<void> viewOf(const std::shared_ptr<void>& array, uint64_t offset) {
  return {array, static_cast<char*>(array.get()) + offset};
}

void sliceValidity(const Segment& whole, uint64_t begin, Segment& slice) {
  slice.statistics.nulls = 0;
  if (!whole.validity) return;
  const DeviceMemory bits = allocateHost(8 * wordsForBits(slice.rows));
  auto* const words = static_cast<uint64_t*>(bits.owner.get());
  std::fill_n(words, wordsForBits(slice.rows), 0);
  orBits(words, 0, whole.validity.get(), begin, slice.rows);
  slice.statistics.nulls = slice.rows;
  for (size_t i = 0; i < wordsForBits(slice.rows); ++i) {
    slice.statistics.nulls -= std::popcount(words[i]);
  }
  slice.validity = slice.statistics.nulls > 0 ? bits.owner : nullptr;
}

/// Gives `slice` a copy of the values from `begin` on, each less `shift`, that is not packed.
void copyValues(const Segment& whole, uint64_t begin, uint64_t shift, Segment& slice) {
  slice.encoding.packing = {};
  slice.values = allocateHost(slice.encoding.bytesFor(slice.rows)).owner;
  visitWidth(whole.encoding.width, [&]<typename Stored>(Stored) {
    auto* const values = static_cast<Stored*>(slice.values.get());
    for (uint64_t i = 0, count = slice.encoding.valuesFor(slice.rows); i < count; ++i)
      values[i] = static_cast<Stored>(whole.storedAt(begin + i) - shift);
  });
}

void sliceStrings(const Segment& whole, uint64_t begin, Segment& slice) {
  const uint64_t start = whole.storedAt(begin) / kAlignment * kAlignment;
  slice.bytes = viewOf(whole.bytes, start);
  slice.statistics.totalBytes = whole.storedAt(begin + slice.rows) - start;
  copyValues(whole, begin, start, slice);
}

void sliceValues(const Segment& whole, uint64_t begin, Segment& slice) {
  const Encoding& encoding = whole.encoding;
  if (encoding.packing && begin % BitPacking::kBlockRows != 0)
    return copyValues(whole, begin, 0, slice);
  if (encoding.offsetOf(begin) % kAlignment == 0) {
    slice.values = viewOf(whole.values, encoding.offsetOf(begin));
    return;
  }
  slice.values = allocateHost(encoding.bytesFor(slice.rows)).owner;
  std::memcpy(slice.values.get(), whole.addressOf(begin), encoding.bytesFor(slice.rows));
}

}  // namespace

Segment sliceOf(const Segment& whole, uint64_t begin, uint64_t end) {
  KILN_CHECK(begin <= end && end <= whole.rows && whole.validityOffset == 0);
  Segment slice = whole;
  slice.rows = end - begin;
  sliceValidity(whole, begin, slice);
  (whole.encoding.kind == Encoding::Kind::Flat ? sliceStrings : sliceValues)(whole, begin, slice);

  ColumnStatistics& statistics = slice.statistics;
  statistics.distinct = std::min(statistics.distinct, static_cast<double>(slice.validRows()));
  statistics.sequential = statistics.sequential && slice.rows > 0;
  if (statistics.sorted && slice.rows > 0 && whole.encoding.kind == Encoding::Kind::Integer) {
    statistics.range = {slice.integerAt(0), slice.integerAt(slice.rows - 1)};
    statistics.distinct =
        std::max(1.0, whole.statistics.distinct * static_cast<double>(slice.rows) /
                          static_cast<double>(whole.rows));
  }
  return slice;
}

Segment unpacked(Segment whole) {
  if (whole.encoding.packing) copyValues(Segment(whole), 0, 0, whole);
  return whole;
}

}  // namespace kiln
