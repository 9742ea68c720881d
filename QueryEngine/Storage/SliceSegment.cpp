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

void sliceStrings(const Segment& whole, uint64_t begin, Segment& slice) {
  const uint64_t start = whole.storedAt(begin) / kAlignment * kAlignment;
  slice.bytes = viewOf(whole.bytes, start);
  slice.statistics.totalBytes = whole.storedAt(begin + slice.rows) - start;
  slice.values = allocateHost((slice.rows + 1) * whole.encoding.width).owner;
  visitWidth(whole.encoding.width, [&]<typename Offset>(Offset) {
    auto* const offsets = static_cast<Offset*>(slice.values.get());
    for (uint64_t i = 0; i <= slice.rows; ++i) {
      offsets[i] = static_cast<Offset>(loadAt<Offset>(whole.values.get(), begin + i) - start);
    }
  });
}

void sliceValues(const Segment& whole, uint64_t begin, Segment& slice) {
  const uint64_t width = whole.encoding.width;
  if (begin * width % kAlignment == 0) {
    slice.values = viewOf(whole.values, begin * width);
    return;
  }
  slice.values = allocateHost(slice.rows * width).owner;
  std::memcpy(slice.values.get(), whole.addressOf(begin), slice.rows * width);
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

}  // namespace kiln
