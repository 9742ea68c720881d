#include "QueryEngine/Storage/SegmentRoom.h"

#include <numeric>

#include "QueryEngine/Device/HostArray.h"
#include "QueryEngine/Storage/Packing.h"

namespace kiln {

std::shared_ptr<void> SegmentArena::allocate(size_t bytes) {
  constexpr size_t kLargestBlock = size_t{16} << 20;
  constexpr size_t kAlignment = 64;
  const size_t size = (bytes + 8 + kAlignment - 1) / kAlignment * kAlignment;
  std::unique_lock lock(mutex_);
  auto& [block, used] = blocks_[std::this_thread::get_id()];
  lock.unlock();
  if (used + size > block.bytes) {
    if (const HostArray* full = HostArray::of(block.owner)) {
      full->dropPages(block.owner.get(), block.bytes);
    }
    // Powers of four, so that the pool can hand one column's blocks to the next.
    const size_t next = size_t{1} << (std::bit_width(std::max(size, block.bytes)) + 1) / 2 * 2;
    block = allocateBlock_(std::max(size, std::min(next, kLargestBlock)));
    used = 0;
  }
  used += size;
  return {block.owner, static_cast<char*>(block.owner.get()) + used - size};
}

void ColumnDraft::settle(FunctionRef<Encoding()> guess) {
  const std::scoped_lock lock(mutex_);
  if (encoding_) return;
  encoding_ = guess();
  // The count of rows is only a claim as yet, so nothing is evicted or put in a file for it.
  const size_t bytes = std::min<uint64_t>(rows_, SIZE_MAX / 32) * encoding_->width;
  if (workers_.hasRoomFor(bytes)) values_ = workers_.allocate(bytes).owner;
}

std::optional<Encoding> ColumnDraft::encodingFor(const Range& range, uint64_t divisor) {
  if (!range_ || !range_->contains(range) || range_->span() > UINT64_MAX) return std::nullopt;
  const auto offset = static_cast<uint64_t>(range.min - range_->min);
  settle([&] {
    const auto span = static_cast<uint64_t>(range_->span());
    return chooseEncoding(*range_, std::gcd(std::gcd(offset, span), divisor));
  });
  const auto step = static_cast<uint64_t>(encoding_->step);
  return values_ && offset % step == 0 && divisor % step == 0 ? encoding_ : std::nullopt;
}

std::shared_ptr<void> ColumnDraft::placeOf(const Encoding& encoding, uint64_t row) {
  // Wider codes are often those of a dictionary that the writer gave up on.
  if (encoding.kind == Encoding::Kind::Dictionary && encoding.width > 1) return nullptr;
  if (encoding.kind != Encoding::Kind::Integer) settle([&] { return encoding; });
  const std::scoped_lock lock(mutex_);
  if (!values_ || encoding_ != encoding) return nullptr;
  return {values_, static_cast<char*>(values_.get()) + row * encoding.width};
}

Encoding SegmentRoom::encodingFor(const Range& range, uint64_t divisor) const {
  if (const auto drafted = draft != nullptr ? draft->encodingFor(range, divisor) : std::nullopt) {
    return *drafted;
  }
  const uint64_t step = std::max<uint64_t>(divisor, 1);
  return {Encoding::Kind::Integer, widthFor(range.span() / step), range.min, step};
}

std::shared_ptr<void> SegmentRoom::allocateValues(const Encoding& encoding, uint64_t rows) const {
  auto place = draft != nullptr && firstRow ? draft->placeOf(encoding, *firstRow) : nullptr;
  return place ? place : arena.allocate(rows * encoding.width);
}

Encoding chooseEncoding(const Range& range, uint64_t divisor) {
  const auto candidate = [&](Int128 base, uint64_t step) {
    return Encoding{Encoding::Kind::Integer, widthFor(Range{base, range.max}.span() / step), base,
                    step};
  };
  const uint64_t step = std::max<uint64_t>(divisor, 1);
  std::vector candidates{candidate(range.min, 1), candidate(range.min, step)};
  if (range.min >= 0) {
    // Recoding works modulo 2^64, so every value - base must fit that.
    const uint64_t common = std::gcd(step, static_cast<uint64_t>(range.min));
    if (range.max <= UINT64_MAX) candidates.insert(candidates.begin() + 1, candidate(0, common));
    candidates.insert(candidates.begin(), candidate(0, 1));
  }
  return std::ranges::min(candidates, {}, &Encoding::width);
}

}  // namespace kiln
