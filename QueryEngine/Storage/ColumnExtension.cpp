#include "QueryEngine/Storage/ColumnExtension.h"

#include <algorithm>
#include <numeric>
#include <ranges>

#include "QueryEngine/Device/HostArray.h"
#include "QueryEngine/Storage/ColumnBuilder.h"

namespace kiln {

class ColumnExtension {
 public:
  ColumnExtension(const EncodedColumn& older, const EncodedColumn& added)
      : older_(older), added_(added), old_(older.whole()), tail_(added.whole()), whole_(old_) {}

  /// Works out what to store for each new row. False if one does not fit.
  bool encode() {
    whole_.rows += tail_.rows;
    total_.nulls += tail_.statistics.nulls;
    total_.sorted = total_.sequential = false;
    const double oldShare = old_.statistics.distinct / static_cast<double>(old_.validRows());
    total_.distinct += tail_.statistics.distinct * oldShare;
    stored_.resize(tail_.rows);
    if (older_.type().isString()) return encodeStrings();
    if (!older_.type().isFloating()) return encodeIntegers();
    total_.floatMin = std::min(total_.floatMin, tail_.statistics.floatMin);
    total_.floatMax = std::max(total_.floatMax, tail_.statistics.floatMax);
    for (uint64_t row = 0; row < tail_.rows; ++row) stored_[row] = tail_.storedAt(row);
    return true;
  }

  std::shared_ptr<const EncodedColumn> store(const ColumnPtr& earlier, const LoadContext& workers) {
    const std::shared_ptr<EncodedColumn::Room> room = makeRoom(workers);
    // Nothing may move them to a file meanwhile.
    const std::array held{HostArray::hold(whole_.values), HostArray::hold(whole_.bytes)};
    pack(stored_, 0, 1, whole_.encoding.width, whole_.addressOf(old_.rows + (isFlat() ? 1 : 0)));
    std::ranges::copy(text_, static_cast<char*>(whole_.bytes.get()) +
                                 (isFlat() ? old_.statistics.totalBytes : 0));
    if (total_.nulls > 0) {
      const size_t words = wordsForBits(whole_.rows);
      whole_.validity = workers.allocate(8 * words).owner;
      auto* const bits = static_cast<uint64_t*>(whole_.validity.get());
      std::fill_n(bits, words, 0);
      orBits(bits, 0, old_.validity.get(), 0, old_.rows);
      orBits(bits, old_.rows, tail_.validity.get(), 0, tail_.rows);
    }

    std::vector<Segment> segments = older_.segments();
    for (const Segment& segment : added_.segments()) {
      segments.push_back(segment);
      if (older_.type().isString()) segments.back().statistics.range = total_.range;
    }
    segments = pointedInto(whole_, std::move(segments));
    const auto column =
        std::make_shared<EncodedColumn>(older_.type(), whole_, std::move(segments),
                                        distinctIsExact_, older_.threads_, older_.dictionary_);
    column->room_ = room;
    const std::scoped_lock lock(older_.earlierMutex_);
    column->earlier_ = older_.earlier_ ? older_.earlier_ : earlier;
    return column;
  }

 private:
  bool isFlat() const { return old_.encoding.kind == Encoding::Kind::Flat; }

  bool encodeIntegers() {
    const Encoding& encoding = old_.encoding;
    if (encoding.width > 8) return false;
    if (tail_.validRows() == 0) return true;
    const Range& before = old_.statistics.range;
    const Range& after = tail_.statistics.range;
    total_.range = before.unite(after);
    if (after.min < encoding.base || Range{encoding.base, total_.range.max}.span() > UINT64_MAX)
      return false;
    const auto step = static_cast<uint64_t>(encoding.step);
    for (uint64_t row = 0; row < tail_.rows; ++row) {
      if (!tail_.isValid(row)) continue;
      const auto offset = static_cast<uint64_t>(tail_.integerAt(row) - encoding.base);
      stored_[row] = offset / step;
      if (offset % step != 0 || widthFor(stored_[row]) > encoding.width) return false;
    }
    const auto apart = static_cast<uint64_t>(std::max(before.min, after.min) - total_.range.min);
    whole_.divisor = std::gcd(std::gcd(old_.divisor, tail_.divisor), apart);
    total_.sorted = old_.statistics.sorted && tail_.statistics.sorted && after.min >= before.max;
    total_.sequential =
        old_.statistics.sequential && tail_.statistics.sequential && after.min == before.max + 1;
    if (after.min > before.max || after.max < before.min) {
      total_.distinct = old_.statistics.distinct + tail_.statistics.distinct;
      distinctIsExact_ = older_.distinctIsExact_ && added_.distinctIsExact_;
    }
    total_.distinct = std::min(total_.distinct, static_cast<double>(total_.range.span()) + 1);
    return true;
  }

  bool encodeStrings() {
    total_.totalBytes += tail_.statistics.totalBytes;
    total_.maxBytes = std::max(total_.maxBytes, tail_.statistics.maxBytes);
    total_.ascii &= tail_.statistics.ascii;
    for (uint64_t row = 0; row < tail_.rows; ++row) {
      const std::string_view text = !tail_.isValid(row) ? ""
                                    : tail_.dictionary
                                        ? tail_.dictionary->stringAt(tail_.storedAt(row))
                                        : tail_.stringAt(row);
      if (isFlat()) stored_[row] = old_.statistics.totalBytes + text_.append(text).size();
      if (isFlat() || !tail_.isValid(row)) continue;
      const Segment& entries = *old_.dictionary;
      stored_[row] = *std::ranges::partition_point(
          std::views::iota(uint64_t{0}, entries.rows - 1),
          [&](uint64_t code) { return entries.stringAt(code) < text; });
      if (entries.stringAt(stored_[row]) != text) return false;
    }
    if (isFlat()) return offsetWidthFor(total_.totalBytes) == old_.encoding.width;
    total_.distinct = old_.statistics.distinct;
    distinctIsExact_ = older_.distinctIsExact_;
    return true;
  }

  /// Takes the room behind the old rows, unless there is none or another version has.
  std::shared_ptr<EncodedColumn::Room> makeRoom(const LoadContext& workers) {
    const uint64_t bytes = isFlat() ? total_.totalBytes : 0;
    uint64_t used = old_.rows;
    if (const auto& room = older_.room_;
        room && whole_.rows <= room->rows && bytes <= room->bytes &&
        room->rowsUsed.compare_exchange_strong(used, whole_.rows)) {
      return room;
    }
    auto room =
        std::make_shared<EncodedColumn::Room>(whole_.rows, whole_.rows / 8 * 9, bytes / 8 * 9 + 8);
    const auto enlarge = [&](std::shared_ptr<void>& array, uint64_t filled, uint64_t size) {
      const std::shared_ptr<void> from = std::exchange(array, workers.allocate(size).owner);
      workers.forEachRange(filled, [&](uint64_t begin, uint64_t end) {
        std::memcpy(static_cast<char*>(array.get()) + begin, static_cast<char*>(from.get()) + begin,
                    end - begin);
      });
    };
    enlarge(whole_.values, ColumnSizes(older_).values.value(),
            (room->rows + 1) * old_.encoding.width);
    if (isFlat()) enlarge(whole_.bytes, old_.statistics.totalBytes, room->bytes);
    return room;
  }

  const EncodedColumn& older_;
  const EncodedColumn& added_;
  const Segment& old_;
  const Segment& tail_;
  Segment whole_;
  ColumnStatistics& total_ = whole_.statistics;
  bool distinctIsExact_ = false;
  std::vector<uint64_t> stored_;
  std::string text_;
};

std::shared_ptr<const EncodedColumn> extendColumn(const ColumnPtr& older,
                                                  const EncodedColumn& onHost,
                                                  std::vector<Segment> added,
                                                  const LoadContext& workers) {
  if (onHost.encoding().packing) {
    const auto plain = onHost.withoutPacking();
    return extendColumn(plain, *plain, std::move(added), workers);
  }
  // A small column is encoded anew in no time, and keeps exact statistics.
  constexpr uint64_t kLeastRows = 1 << 18;
  uint64_t rows = 0;
  for (const Segment& segment : added) rows += segment.rows;
  if (onHost.rows() >= kLeastRows && onHost.whole().validRows() > 0 && rows > 0 &&
      rows < onHost.rows() / 16) {
    const auto tail = buildColumn(onHost.type(), added, workers);
    if (ColumnExtension extension(onHost, *tail); extension.encode())
      return extension.store(older, workers);
  }
  added.insert(added.begin(), onHost.segments().begin(), onHost.segments().end());
  return buildColumn(onHost.type(), std::move(added), workers);
}

}  // namespace kiln
