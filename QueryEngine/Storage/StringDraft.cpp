#include "QueryEngine/Storage/StringDraft.h"

#include "QueryEngine/Device/HostArray.h"

namespace kiln {

void StringDraft::add(size_t part, std::span<Segment> segments) {
  Moves moves;
  std::unique_lock lock(mutex_);
  parts_[part] = segments;
  for (; next_ < parts_.size() && !parts_[next_].empty(); ++next_, placed_ = 0) {
    if (!place(parts_[next_], moves)) next_ = parts_.size() - 1;
  }
  move(moves, std::move(lock));
}

void StringDraft::addEarly(size_t part, std::span<Segment> segments) {
  Moves moves;
  std::unique_lock lock(mutex_);
  if (part == next_ && !place(segments, moves)) next_ = parts_.size();
  move(moves, std::move(lock));
}

bool StringDraft::place(std::span<Segment> segments, Moves& moves) {
  for (; placed_ < segments.size(); ++placed_) {
    Segment& segment = segments[placed_];
    if (!hasRoomFor(segment)) return false;
    moves.emplace_back(&segment, row_, byte_);
    row_ += segment.rows;
    byte_ += segment.statistics.totalBytes;
  }
  return true;
}

void StringDraft::move(const Moves& moves, std::unique_lock<std::mutex> lock) {
  // A segment ends where the next one starts, but that one may never come.
  if (!moves.empty()) pack({&byte_, 1}, 0, 1, flat_.encoding.width, flat_.addressOf(row_));
  lock.unlock();
  for (const auto& [segment, row, byte] : moves) moveStrings(*segment, flat_, row, byte);
}

bool StringDraft::hasRoomFor(const Segment& segment) {
  // The sizes are only claims as yet, so nothing is evicted or put in a file for them.
  if (row_ == 0 && segment.encoding.kind == Encoding::Kind::Flat &&
      std::max(rows_, mostBytes_) < SIZE_MAX / 32 && workers_.hasRoomFor(mostBytes_ + 8 * rows_)) {
    flat_ = allocateFlat(rows_, mostBytes_, workers_);
  }
  return flat_.values && segment.statistics.totalBytes <= mostBytes_ - byte_;
}

std::optional<Segment> StringDraft::whole() const {
  if (!flat_.values || row_ < rows_ || flat_.encoding.width != offsetWidthFor(byte_)) return {};
  if (HostArray* array = HostArray::of(flat_.bytes)) array->shrinkTo(byte_);
  return flat_;
}

Segment allocateFlat(uint64_t rows, uint64_t totalBytes, const LoadContext& workers) {
  const int width = offsetWidthFor(totalBytes);
  const Segment flat{.rows = rows,
                     .encoding = {Encoding::Kind::Flat, width},
                     .statistics = {.totalBytes = totalBytes},
                     .values = workers.allocate((rows + 1) * width).owner,
                     .bytes = workers.allocate(totalBytes).owner};
  pack({&totalBytes, 1}, 0, 1, width, flat.addressOf(rows));
  return flat;
}

void moveStrings(Segment& segment, const Segment& flat, uint64_t firstRow, uint64_t start) {
  char* const bytes = static_cast<char*>(flat.bytes.get());
  std::vector<uint64_t> offsets(segment.rows, start);
  if (segment.validRows() > 0 && segment.dictionary) {
    for (uint64_t row = 0; row < segment.rows; ++row) {
      offsets[row] = start;
      if (!segment.isValid(row)) continue;
      const std::string_view text = segment.dictionary->stringAt(segment.storedAt(row));
      std::ranges::copy(text, bytes + start);
      start += text.size();
    }
  } else if (segment.validRows() > 0) {
    std::memcpy(bytes + start, segment.stringAt(0).data(), segment.statistics.totalBytes);
    unpack(segment.values.get(), segment.encoding.width, start - segment.storedAt(0), 1, offsets);
  }
  pack(offsets, 0, 1, flat.encoding.width, flat.addressOf(firstRow));
  segment.encoding = flat.encoding;
  segment.values = {flat.values, flat.addressOf(firstRow)};
  segment.bytes = flat.bytes;
  segment.dictionary = nullptr;
  segment.statistics.range = {};
}

}  // namespace kiln
