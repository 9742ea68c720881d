#include "QueryEngine/Readers/Parquet/NestDecoder.h"

#include <numeric>

#include "QueryEngine/Readers/Parquet/Thrift.h"
#include "Shared/Packed.h"

namespace kiln::parquet {
namespace {

/// The leaves of one row group's nested column.
class DecodedLeaves {
 public:
  DecodedLeaves(const File& file, const Nest& nest, const RowGroup& group, DecoderScratch& scratch,
                const StopToken& stop) {
    const auto rows = static_cast<uint32_t>(group.rows);
    uint64_t count = 0;
    for (const Leaf* leaf : nest.leaves) count += slotsOf(*leaf, group);
    slots_ = {.levels = allocate<uint16_t>(count + 1),
              .values = allocate<uint64_t>(count),
              .highs = allocate<uint64_t>(count),
              .entries = {allocate<uint64_t>(count), allocate<uint32_t>(count)}};
    slots_.levels[count] = 0;
    uint32_t* const starts = allocate<uint32_t>(nest.leaves.size() * rows);

    uint32_t slot = 0;
    for (size_t i = 0; i < nest.leaves.size(); ++i) {
      const Leaf& leaf = *nest.leaves[i];
      const uint32_t first = slot;
      for (Segment& segment :
           decodeSlots(file, leaf, group, scratch, {arena_}, slots_.levels + first, stop)) {
        expand(segment, packedWidth(leaf.type), slot);
        slot += static_cast<uint32_t>(segment.rows);
        if (leaf.type.isString()) strings_.push_back(std::move(segment));
      }
      if (leaf.repetition == 0) {
        std::iota(starts + i * rows, starts + (i + 1) * rows, first);
      } else if (slot == first ||
                 !kernels::findRows(slots_, first, slot, starts + i * rows, rows)) {
        damaged("a nested column has another number of rows than its row group");
      }
    }
    rows_ = {nest.nodes.data(), slots_, starts, rows};
  }

  const kernels::NestedRows& rows() const { return rows_; }

 private:
  template <typename Value>
  Value* allocate(uint64_t count) {
    return static_cast<Value*>(
        arrays_.emplace_back(allocateHost(count * sizeof(Value))).owner.get());
  }

  void expand(const Segment& segment, int width, uint32_t first) const {
    if (segment.validRows() == 0) return;
    const std::span values(slots_.values + first, segment.rows);
    const Encoding& encoding = segment.encoding;
    if (width == 0) {
      std::iota(values.begin(), values.end(), first);
      for (uint64_t i = 0; i < segment.rows; ++i) {
        if (!segment.isValid(i)) continue;
        const std::string_view text = segment.dictionary
                                          ? segment.dictionary->stringAt(segment.storedAt(i))
                                          : segment.stringAt(i);
        slots_.entries.addresses[first + i] = reinterpret_cast<uint64_t>(text.data());
        slots_.entries.lengths[first + i] = static_cast<uint32_t>(text.size());
      }
    } else if (width < 16) {
      unpack(segment.addressOf(0), encoding.width, static_cast<uint64_t>(encoding.base),
             static_cast<uint64_t>(encoding.step), values);
    } else {
      for (uint64_t i = 0; i < segment.rows; ++i) {
        const auto value = static_cast<UInt128>(segment.integerAt(i));
        values[i] = static_cast<uint64_t>(value);
        slots_.highs[first + i] = static_cast<uint64_t>(value >> 64);
      }
    }
  }

  SegmentArena arena_;
  std::vector<Segment> strings_;
  std::vector<DeviceMemory> arrays_;
  kernels::Slots slots_;
  kernels::NestedRows rows_{};
};

/// Stages the rows from `first` on, until they fill a segment or the caches.
void stageNestedRows(const kernels::NestedRows& from, uint64_t first, uint64_t end,
                     StagedRows& staged) {
  constexpr uint64_t kMostBytes = uint64_t{4} << 20;
  staged.rows = staged.nulls = 0;
  staged.validity.assign(wordsForBits(kSegmentRows), ~uint64_t{0});
  staged.words.resize(std::max(staged.words.size(), kSegmentRows + 1));
  uint64_t bytes = staged.words[0] = 0;
  for (size_t i = 0; i < kSegmentRows && first + i < end && bytes < kMostBytes; ++i) {
    const auto row = static_cast<uint32_t>(first + i);
    if (from.isNull(row)) {
      staged.validity[i / 64] &= ~(uint64_t{1} << i % 64);
      ++staged.nulls;
    } else {
      const uint64_t length = from.measure(row);
      if (length == kernels::NestedRows::kDamaged) damaged("a nested column's members disagree");
      if (length > INT32_MAX) throw InputError("a nested value is longer than 2 GiB");
      if (staged.bytes.size() < bytes + length + 8) staged.bytes.resize(2 * bytes + length + 8);
      from.pack(row, reinterpret_cast<uint8_t*>(staged.bytes.data()) + bytes);
      bytes += length;
    }
    staged.words[++staged.rows] = bytes;
  }
}

}  // namespace

std::vector<Segment> decodeNest(const File& file, const Type& type, const Nest& nest,
                                const GroupRows& rows, DecoderScratch& scratch, SegmentRoom room,
                                const StopToken& stop) {
  const DecodedLeaves leaves(file, nest, *rows.group, scratch, stop);
  std::vector<Segment> segments;
  for (uint64_t row = rows.begin; row < rows.end; row += segments.back().rows) {
    stop.check();
    stageNestedRows(leaves.rows(), row, rows.end, scratch.staged);
    segments.push_back(encodeSegment(type, scratch.staged, room));
    if (room.firstRow) *room.firstRow += segments.back().rows;
  }
  return segments;
}

}  // namespace kiln::parquet
