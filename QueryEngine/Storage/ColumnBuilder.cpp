#include "QueryEngine/Storage/ColumnBuilder.h"

#include <array>
#include <atomic>
#include <deque>
#include <numeric>
#include <utility>

#include "QueryEngine/Storage/Distinct.h"
#include "QueryEngine/Storage/MergedDictionary.h"

namespace kiln {
namespace {

using Kind = Encoding::Kind;

/// Works modulo the new width, which is all that the results need.
template <typename Old, typename New>
void rescale(const Old* __restrict from, size_t count, New factor, New shift, New* __restrict to) {
  using Word = std::common_type_t<New, unsigned>;
  if (factor == 1) {
    for (size_t i = 0; i < count; ++i) to[i] = static_cast<New>(from[i] + shift);
  } else {
    for (size_t i = 0; i < count; ++i) to[i] = static_cast<New>(from[i] * Word{factor} + shift);
  }
}

void recodeIntegers(const Segment& segment, const Encoding& encoding, char* to) {
  const auto base = static_cast<UInt128>(encoding.base);
  const Encoding& from = segment.encoding;
  if (encoding.width == 16 || from.width == 16) {
    for (uint64_t row = 0; row < segment.rows; ++row) {
      UInt128 stored = static_cast<UInt128>(segment.integerAt(row)) - base;
      if (encoding.step != 1) stored /= static_cast<UInt128>(encoding.step);
      std::memcpy(to + encoding.width * row, &stored, encoding.width);
    }
    return;
  }
  const auto shift = static_cast<Int128>(static_cast<UInt128>(from.base) - base);
  if (from.step % encoding.step == 0 && shift % encoding.step == 0) {
    visitWidth(from.width, [&]<typename Old>(Old) {
      visitWidth(encoding.width, [&]<typename New>(New) {
        vectorized([&] {
          rescale(static_cast<const Old*>(segment.values.get()), segment.rows,
                  static_cast<New>(from.step / encoding.step),
                  static_cast<New>(shift / encoding.step), reinterpret_cast<New*>(to));
        });
      });
    });
    return;
  }
  if (from.width == 8 && from.base == 0 && from.step == 1) {
    pack({static_cast<const uint64_t*>(segment.values.get()), segment.rows},
         static_cast<uint64_t>(base), static_cast<uint64_t>(encoding.step), encoding.width, to);
    return;
  }
  std::array<uint64_t, kBlockRows> block;
  for (uint64_t first = 0; first < segment.rows; first += kBlockRows) {
    const std::span values(block.data(), std::min(kBlockRows, segment.rows - first));
    unpack(segment.addressOf(first), from.width, static_cast<uint64_t>(from.base),
           static_cast<uint64_t>(from.step), values);
    pack(values, static_cast<uint64_t>(base), static_cast<uint64_t>(encoding.step), encoding.width,
         to + first * encoding.width);
  }
}

/// `codes` is for the entries of the segment's dictionary, or for its rows if it is flat.
template <typename Code>
void recodeStrings(const Segment& segment, const uint32_t* __restrict codes, Code* to) {
  const uint64_t rows = segment.rows;
  if (!segment.dictionary) {
    std::copy_n(codes, rows, to);
    return;
  }
  visitWidth(segment.encoding.width, [&]<typename Old>(Old) {
    const auto* const old = static_cast<const Old*>(segment.values.get());
    std::transform(old, old + rows, to,
                   [codes](Old code) { return static_cast<Code>(codes[code]); });
  });
}

template <typename Code>
Range rangeOfCodes(const Segment& segment, Code* codes) {
  if (segment.validity) {
    coverNulls<Code>(segment.validity.get(), segment.validityOffset, segment.rows, codes);
  }
  return rangeOf<Code>(codes, segment.rows);
}

/// Which entries of a dictionary some row has. Threads share it.
struct EntriesInUse {
  std::vector<uint64_t> bits;
  std::atomic<uint64_t> count = 0;

  template <typename Code>
  void add(const Segment& segment) {
    const auto* const codes = static_cast<const Code*>(segment.values.get());
    uint64_t* const words = bits.data();
    for (uint64_t first = 0; first < segment.rows && count < segment.dictionary->rows;) {
      uint64_t added = 0;
      for (const uint64_t end = std::min(first + kBlockRows, segment.rows); first < end; ++first) {
        const std::atomic_ref word(words[codes[first] / 64]);
        const uint64_t bit = uint64_t{1} << (codes[first] % 64);
        if ((word.load(std::memory_order_relaxed) & bit) != 0 || !segment.isValid(first)) continue;
        added += (word.fetch_or(bit, std::memory_order_relaxed) & bit) == 0 ? 1 : 0;
      }
      if (added > 0) count += added;
    }
  }
};

/// Replaces each dictionary among `sources` that has entries which no row uses by a copy in which
/// they are NULL, and returns the copies. The count of entries would else pass for that of values.
std::deque<Segment> hideSpareEntries(const std::vector<Segment>& segments,
                                     const std::vector<size_t>& sourceOf,
                                     std::vector<const Segment*>& sources,
                                     const LoadContext& workers) {
  std::vector<EntriesInUse> used(sources.size());
  std::vector<size_t> doubtful;
  for (size_t i = 0; i < segments.size(); ++i) {
    const Segment& segment = segments[i];
    if (segment.validRows() == 0 || !segment.dictionary || segment.usesAllEntries) continue;
    used[sourceOf[i]].bits.resize(wordsForBits(segment.dictionary->rows));
    doubtful.push_back(i);
  }
  workers.forEach(doubtful.size(), [&](size_t task) {
    const size_t i = doubtful[task];
    visitWidth(segments[i].encoding.width,
               [&]<typename Code>(Code) { used[sourceOf[i]].add<Code>(segments[i]); });
  });
  std::deque<Segment> copies;
  for (size_t i = 0; i < sources.size(); ++i) {
    if (used[i].bits.empty() || used[i].count == sources[i]->rows) continue;
    const auto bits = std::make_shared<std::vector<uint64_t>>(std::move(used[i].bits));
    Segment& copy = copies.emplace_back(*sources[i]);
    copy.validity = {bits, bits->data()};
    copy.statistics.nulls = copy.rows - used[i].count;
    sources[i] = &copy;
  }
  return copies;
}

class ColumnBuilder {
 public:
  ColumnBuilder(const Type& type, std::vector<Segment> segments, const LoadContext& workers,
                ColumnDraft* draft)
      : type_(type), segments_(std::move(segments)), workers_(workers), draft_(draft) {}

  std::shared_ptr<const EncodedColumn> build() {
    sumSegments();
    if (type_.isString()) {
      buildStrings();
    } else if (type_.isFloating()) {
      buildFloating();
    } else {
      buildIntegers();
    }
    return std::make_shared<EncodedColumn>(type_, std::move(whole_), std::move(segments_),
                                           distinctIsExact_, workers_.pool.threads());
  }

 private:
  void sumSegments() {
    ColumnStatistics& total = whole_.statistics;
    total.ascii = type_.isString();
    for (const Segment& segment : segments_) {
      firstRows_.push_back(whole_.rows);
      firstBytes_.push_back(total.totalBytes);
      whole_.rows += segment.rows;
      total.nulls += segment.statistics.nulls;
      if (segment.validRows() == 0) continue;
      total.totalBytes += segment.statistics.totalBytes;
      total.maxBytes = std::max(total.maxBytes, segment.statistics.maxBytes);
      total.ascii = total.ascii && segment.statistics.ascii;
    }
    if (total.nulls == 0) return;
    const size_t bytes = 8 * wordsForBits(whole_.rows);
    whole_.validity = workers_.allocate(bytes).owner;
    std::memset(whole_.validity.get(), 0, bytes);
  }

  void buildIntegers() {
    std::optional<Range> total;
    for (const Segment& segment : segments_) {
      const Range& range = segment.statistics.range;
      if (segment.validRows() > 0) total = total.value_or(range).unite(range);
    }
    whole_.statistics.range = total.value_or(Range{});
    whole_.divisor = commonDivisorOfSegments();
    fill(chooseEncoding(whole_.statistics.range, whole_.divisor),
         [&](size_t i, char* to) { recodeIntegers(segments_[i], whole_.encoding, to); });

    ColumnStatistics& statistics = whole_.statistics;
    // An interval's integer has no order, and different ones may be equal.
    const bool comparable = type_.id() != TypeId::Interval;
    std::optional<uint64_t> count = countIfSorted(whole_, workers_);
    statistics.sorted = count && comparable;
    statistics.sequential = statistics.sorted && whole_.rows > 0 && count == whole_.rows &&
                            statistics.range.span() == whole_.rows - 1;
    if (!count && !workers_.isBrief)
      count = countIfDense(whole_, bitsToCountWhileLoading(whole_.rows), workers_);
    distinctIsExact_ = count.has_value();
    statistics.distinct = count ? static_cast<double>(*count) : estimateWhole();
  }

  uint64_t commonDivisorOfSegments() const {
    const Range& total = whole_.statistics.range;
    if (total.span() > UINT64_MAX) return 1;
    uint64_t divisor = 0;
    for (const Segment& segment : segments_) {
      if (segment.validRows() == 0) continue;
      const auto offset = static_cast<uint64_t>(segment.statistics.range.min - total.min);
      divisor = std::gcd(divisor, std::gcd(offset, segment.divisor));
    }
    return divisor;
  }

  void buildFloating() {
    ColumnStatistics& total = whole_.statistics;
    bool any = false;
    for (const Segment& segment : segments_) {
      const ColumnStatistics& part = segment.statistics;
      if (segment.validRows() == 0 || part.floatMin > part.floatMax) continue;
      total.floatMin = any ? std::min(total.floatMin, part.floatMin) : part.floatMin;
      total.floatMax = any ? std::max(total.floatMax, part.floatMax) : part.floatMax;
      any = true;
    }
    const int width = type_.id() == TypeId::Float ? 4 : 8;
    fill({Kind::Floating, width}, [&](size_t i, char* to) {
      std::memcpy(to, segments_[i].values.get(), segments_[i].rows * width);
    });
    total.distinct = estimateWhole();
  }

  double estimateWhole() const {
    if (workers_.isBrief) {
      const UInt128 span = type_.isIntegral() ? whole_.statistics.range.span() : UINT64_MAX;
      return std::min(static_cast<double>(span) + 1, static_cast<double>(whole_.validRows()));
    }
    return estimateDistinct(std::array{&whole_}, workers_);
  }

  void buildStrings() {
    const auto isFlat = [](const Segment& segment) {
      return segment.validRows() > 0 && !segment.dictionary;
    };
    if (workers_.isBrief && std::ranges::any_of(segments_, isFlat)) {
      whole_.statistics.distinct = estimateWhole();
      return buildFlat();
    }
    // Segments that share a dictionary, as those of an earlier column do, are mostly neighbours.
    std::vector<const Segment*> sources;
    std::vector<size_t> sourceOf(segments_.size());
    for (size_t i = 0; i < segments_.size(); ++i) {
      if (segments_[i].validRows() == 0) continue;
      const Segment* source = segments_[i].dictionary ? &*segments_[i].dictionary : &segments_[i];
      if (sources.empty() || sources.back() != source) sources.push_back(source);
      sourceOf[i] = sources.size() - 1;
    }
    const std::deque<Segment> trimmed = hideSpareEntries(segments_, sourceOf, sources, workers_);
    whole_.statistics.distinct = estimateDistinct(sources, workers_);
    const auto expected = static_cast<uint64_t>(whole_.statistics.distinct);
    if (const auto merged = dictionaryPays(whole_, workers_)
                                ? mergeDictionary(sources, expected, workers_)
                                : std::nullopt) {
      buildCodes(*merged, sourceOf);
    } else {
      buildFlat();
    }
  }

  void buildCodes(const MergedDictionary& merged, const std::vector<size_t>& sourceOf) {
    ColumnStatistics& statistics = whole_.statistics;
    const uint64_t entries = merged.entries->rows;
    merged.entries->statistics.ascii = statistics.ascii;
    whole_.dictionary = merged.entries;
    fill({Kind::Dictionary, widthFor(entries - 1)}, [&](size_t i, char* to) {
      visitWidth(whole_.encoding.width, [&]<typename Code>(Code) {
        auto* codes = reinterpret_cast<Code*>(to);
        recodeStrings(segments_[i], merged.codes[sourceOf[i]].data(), codes);
        segments_[i].statistics.range = rangeOfCodes(segments_[i], codes);
      });
    });
    statistics.range = {0, entries - 1};
    statistics.distinct = static_cast<double>(std::min(entries, whole_.validRows()));
    statistics.sorted = countIfSorted(whole_, workers_).has_value();
    distinctIsExact_ = true;
  }

  void buildFlat() {
    const std::optional<Segment> drafted =
        draft_ != nullptr ? draft_->strings.whole() : std::nullopt;
    const Segment flat =
        drafted ? *drafted : allocateFlat(whole_.rows, whole_.statistics.totalBytes, workers_);
    whole_.encoding = flat.encoding;
    whole_.values = flat.values;
    whole_.bytes = flat.bytes;
    workers_.forEachApart(segments_.size(), [&](size_t i) {
      if (!drafted) moveStrings(segments_[i], flat, firstRows_[i], firstBytes_[i]);
      repoint(i);
    });
  }

  /// Makes the array of a fixed-width column. `write` is not called for a segment of only NULLs,
  /// or for numbers that are in their place. Codes may be, and are then replaced.
  void fill(const Encoding& encoding, FunctionRef<void(size_t segment, char* to)> write) {
    const size_t width = encoding.width;
    whole_.encoding = encoding;
    if (draft_ != nullptr) whole_.values = draft_->placeOf(encoding, 0);
    if (!whole_.values) whole_.values = workers_.allocate(whole_.rows * width).owner;
    workers_.forEachApart(segments_.size(), [&](size_t i) {
      const Segment& segment = segments_[i];
      char* to = whole_.addressOf(firstRows_[i]);
      if (segment.validRows() == 0) {
        std::memset(to, 0, segment.rows * width);
      } else {
        if (segment.values.get() != to || segment.dictionary) write(i, to);
        if (segment.validity) {
          forEachClearBit(segment.validity.get(), segment.validityOffset, segment.rows,
                          [&](uint64_t row) { std::memset(to + row * width, 0, width); });
        }
      }
      repoint(i);
    });
  }

  /// Copies a segment's validity, and drops its own arrays for the column's.
  void repoint(size_t i) {
    Segment& segment = segments_[i];
    if (whole_.validity) {
      orBits(static_cast<uint64_t*>(whole_.validity.get()), firstRows_[i], segment.validity.get(),
             segment.validityOffset, segment.rows);
    }
    segment.pointInto(whole_, firstRows_[i]);
  }

  const Type& type_;
  std::vector<Segment> segments_;
  const LoadContext& workers_;
  ColumnDraft* draft_;
  std::vector<uint64_t> firstRows_;
  std::vector<uint64_t> firstBytes_;
  Segment whole_;
  bool distinctIsExact_ = false;
};

}  // namespace

std::shared_ptr<const EncodedColumn> buildColumn(const Type& type, std::vector<Segment> segments,
                                                 const LoadContext& workers, ColumnDraft* draft) {
  return ColumnBuilder(type, std::move(segments), workers, draft).build();
}

}  // namespace kiln
