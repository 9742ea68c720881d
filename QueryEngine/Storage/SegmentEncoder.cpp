#include "QueryEngine/Storage/SegmentEncoder.h"

#include <array>
#include <boost/locale/utf.hpp>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include "QueryEngine/Storage/StringKey.h"
#include "Shared/Text.h"
#include "kiln/Error.h"

namespace kiln {
namespace {

using Kind = Encoding::Kind;

std::shared_ptr<void> copyOf(const void* data, size_t bytes, SegmentArena& arena) {
  std::shared_ptr<void> copy = arena.allocate(bytes);
  if (bytes > 0) std::memcpy(copy.get(), data, bytes);
  return copy;
}

template <typename Value>
void coverNulls(const StagedRows& staged, void* values) {
  if (staged.nulls > 0) kiln::coverNulls<Value>(staged.validity.data(), 0, staged.rows, values);
}

void checkRange(const Range& range, const Type& type) {
  if (type.id() == TypeId::Enum && type.labels().empty()) throw InputError("its ENUM has no label");
  for (const Int128 value : {range.min, range.max}) {
    if (!type.range().contains(value)) {
      throw InputError(concat("the raw value ", toString(value), " does not fit ", type.name()));
    }
  }
}

void encodeIntegers(const Type& type, StagedRows& staged, const SegmentRoom& room,
                    Segment& segment) {
  const std::span words(staged.words.data(), staged.rows);
  Range& range = segment.statistics.range;
  if (staged.isWide) {
    coverNulls<Int128>(staged, staged.wide.data());
    range = rangeOf<Int128>(staged.wide.data(), staged.rows);
    for (size_t i = 0; i < staged.rows; ++i) words[i] = static_cast<uint64_t>(staged.wide[i]);
  } else {
    coverNulls<int64_t>(staged, words.data());
    range = rangeOf<int64_t>(words.data(), words.size());
  }
  checkRange(range, type);

  if (range.span() > UINT64_MAX) {
    segment.divisor = 1;
    segment.encoding.width = 16;
    segment.values = copyOf(staged.wide.data(), 16 * staged.rows, room.arena);
    return;
  }
  // With such a span, the low 64 bits of two values give their difference.
  const auto base = static_cast<uint64_t>(range.min);
  segment.divisor = range.span() == 0 ? 0 : commonDivisor(words, base);
  const Encoding& encoding = segment.encoding = room.encodingFor(range, segment.divisor);
  segment.values = room.allocateValues(encoding, staged.rows);
  pack(words, static_cast<uint64_t>(encoding.base), static_cast<uint64_t>(encoding.step),
       encoding.width, segment.values.get());
}

/// Leaves `floatMin` above `floatMax` if no value is finite. Compares integers, since a compiler
/// may not reorder, and so not vectorise, floating comparisons.
template <typename Real, typename Bits>
void findFiniteRange(const void* values, size_t count, ColumnStatistics& statistics) {
  constexpr auto kInfinity = std::bit_cast<Bits>(std::numeric_limits<Real>::infinity());
  Bits min = kInfinity;
  Bits max = ~kInfinity;
  for (size_t i = 0; i < count; ++i) {
    const auto bits = loadAt<Bits>(values, i);
    const bool finite = (bits & kInfinity) != kInfinity;
    min = std::min<Bits>(min, finite ? orderBits(bits) : kInfinity);
    max = std::max<Bits>(max, finite ? orderBits(bits) : ~kInfinity);
  }
  statistics.floatMin = std::bit_cast<Real>(orderBits(min));
  statistics.floatMax = std::bit_cast<Real>(orderBits(max));
}

template <typename Real, typename Bits>
void encodeFloating(StagedRows& staged, const SegmentRoom& room, Segment& segment) {
  coverNulls<Bits>(staged, staged.words.data());
  vectorized(
      [&] { findFiniteRange<Real, Bits>(staged.words.data(), staged.rows, segment.statistics); });
  segment.encoding = {Kind::Floating, sizeof(Real)};
  segment.values = room.allocateValues(segment.encoding, staged.rows);
  std::memcpy(segment.values.get(), staged.words.data(), staged.rows * sizeof(Real));
}

bool isAscii(std::string_view text) {
  return vectorized([text] {
    uint8_t bits = 0;
    for (const char byte : text) bits |= static_cast<uint8_t>(byte);
    return bits < 128;
  });
}

uint64_t longest(std::span<const uint64_t> offsets) {
  return vectorized([offsets] {
    uint64_t most = 0;
    for (size_t i = 1; i < offsets.size(); ++i) most = std::max(most, offsets[i] - offsets[i - 1]);
    return most;
  });
}

void encodeFlat(std::span<const uint64_t> offsets, const char* bytes, SegmentArena& arena,
                Segment& segment) {
  const int width = widthFor(offsets.back());
  segment.rows = offsets.size() - 1;
  segment.encoding = {Kind::Flat, width};
  segment.values = arena.allocate(offsets.size() * width);
  pack(offsets, 0, 1, width, segment.values.get());
  segment.bytes = copyOf(bytes, offsets.back(), arena);

  ColumnStatistics& statistics = segment.statistics;
  statistics.totalBytes = offsets.back();
  statistics.maxBytes = longest(offsets);
  statistics.ascii = isAscii({bytes, offsets.back()});
}

void checkText(const Type& type, const Segment& strings) {
  const Segment& flat = strings.dictionary ? *strings.dictionary : strings;
  if (!type.isText() || flat.statistics.ascii) return;
  for (size_t row = 0; row < flat.rows; ++row) checkUtf8(flat.stringAt(row));
}

/// The distinct strings of one segment, numbered as they first occur.
class LocalDictionary {
 public:
  /// Returns false as soon as it seems that a dictionary does not pay.
  bool build(const StagedRows& staged) {
    codes_.resize(staged.rows);
    slots_.assign(kFewSlots, 0);
    for (size_t first = 0; first < staged.rows; first += kBlockRows) {
      const size_t end = std::min(staged.rows, first + kBlockRows);
      if (slots_.size() == kFewSlots && entries_.size() > kFewEntries) grow();
      addRows(staged, first, end);
      if (entries_.size() > staged.rows / 4 || entries_.size() > end - end / 32) return false;
    }
    return true;
  }

  void store(SegmentArena& arena, Segment& segment) const {
    std::vector<uint64_t> offsets{0};
    std::string bytes;
    for (const StringKey& entry : entries_) {
      bytes += entry.text();
      offsets.push_back(bytes.size());
    }
    const auto dictionary = std::make_shared<Segment>();
    encodeFlat(offsets, bytes.data(), arena, *dictionary);
    segment.dictionary = dictionary;
    segment.usesAllEntries = true;
    segment.statistics.ascii = dictionary->statistics.ascii;
    segment.statistics.maxBytes = dictionary->statistics.maxBytes;

    const int width = widthFor(entries_.size() - 1);
    segment.encoding = {Kind::Dictionary, width};
    segment.values = arena.allocate(codes_.size() * width);
    if (width == 1) {
      std::ranges::copy(codes_, static_cast<uint8_t*>(segment.values.get()));
    } else {
      std::ranges::copy(codes_, static_cast<uint16_t*>(segment.values.get()));
    }
  }

 private:
  // Neither table fills up before the check that follows each block.
  static constexpr size_t kFewEntries = 256;
  static constexpr size_t kFewSlots = 4 * kBlockRows;
  static constexpr size_t kManySlots = kSegmentRows;

  /// A string of under eight bytes and its length, as one word, with its code.
  struct Recent {
    uint64_t word = UINT64_MAX;
    uint16_t code = 0;
  };
  static constexpr int kRecentBits = 10;

  void addRows(const StagedRows& staged, size_t first, size_t end) {
    const uint64_t* offsets = staged.words.data();
    const char* bytes = staged.bytes.data();
    const uint64_t* validity = staged.nulls > 0 ? staged.validity.data() : nullptr;
    const auto encode = [=, codes = codes_.data()](const auto& codeOf) {
      vectorized([=] {
        for (size_t row = first; row < end; ++row) {
          if (validity != nullptr && !testBit(validity, row)) continue;
          codes[row] = codeOf({bytes + offsets[row], offsets[row + 1] - offsets[row]});
        }
      });
    };
    if (entries_.size() <= kFewEntries && longest({offsets + first, end - first + 1}) < 8) {
      encode([this](std::string_view text) { return codeOfShort(text); });
    } else {
      encode([this](std::string_view text) { return codeOf(text); });
    }
  }

  [[gnu::always_inline]] uint16_t codeOfShort(std::string_view text) {
    const uint64_t mask = (uint64_t{1} << (8 * text.size())) - 1;
    const uint64_t word = (loadAt<uint64_t>(text.data()) & mask) << 8 | text.size();
    Recent& recent = recent_[word * kGoldenRatio >> (64 - kRecentBits)];
    if (recent.word != word) [[unlikely]]
      recent = {word, codeOf(text)};
    return recent.code;
  }

  [[gnu::always_inline]] uint16_t codeOf(std::string_view text) {
    uint16_t& slot = find(StringKey(text));
    if (slot == 0) [[unlikely]]
      slot = add(text);
    return slot - 1;
  }

  [[gnu::always_inline]] uint16_t& find(const StringKey& key) {
    const size_t mask = slots_.size() - 1;
    size_t i = key.hash() & mask;
    while (slots_[i] != 0 && entries_[slots_[i] - 1] != key) i = (i + 1) & mask;
    return slots_[i];
  }

  [[gnu::noinline]] uint16_t add(std::string_view text) {
    entries_.emplace_back(text);
    return static_cast<uint16_t>(entries_.size());
  }

  void grow() {
    slots_.assign(kManySlots, 0);
    for (size_t i = 0; i < entries_.size(); ++i) find(entries_[i]) = static_cast<uint16_t>(i + 1);
  }

  std::vector<StringKey> entries_;
  std::vector<uint16_t> slots_;  ///< A code plus one, or 0.
  std::vector<uint16_t> codes_;
  std::array<Recent, size_t{1} << kRecentBits> recent_;
};

void encodeStrings(const StagedRows& staged, SegmentArena& arena, Segment& segment) {
  if (LocalDictionary dictionary; dictionary.build(staged)) {
    dictionary.store(arena, segment);
    segment.statistics.totalBytes = staged.words[staged.rows];
  } else {
    encodeFlat({staged.words.data(), staged.rows + 1}, staged.bytes.data(), arena, segment);
  }
}

Segment withValidity(const StagedRows& staged, SegmentArena& arena) {
  Segment segment{.rows = staged.rows, .statistics = {.nulls = staged.nulls}};
  if (staged.nulls > 0) {
    segment.validity = copyOf(staged.validity.data(), 8 * wordsForBits(staged.rows), arena);
  }
  return segment;
}

void keepCodes(std::span<const uint32_t> codes, const SegmentRoom& room, Segment& segment) {
  const Segment& entries = *segment.dictionary;
  segment.encoding = {Kind::Dictionary, widthFor(entries.rows - 1)};
  segment.values = room.allocateValues(segment.encoding, codes.size());
  visitWidth(segment.encoding.width, [codes, to = segment.values.get()]<typename Code>(Code) {
    vectorized([=] { std::ranges::copy(codes, static_cast<Code*>(to)); });
  });

  uint64_t& bytes = segment.statistics.totalBytes;
  if (entries.statistics.totalBytes == entries.rows * entries.statistics.maxBytes) {
    bytes = segment.validRows() * entries.statistics.maxBytes;
    return;
  }
  bytes = visitWidth(entries.encoding.width, [&]<typename Offset>(Offset) {
    const auto* offsets = static_cast<const Offset*>(entries.values.get());
    uint64_t sum = 0;
    for (const size_t code : codes) sum += offsets[code + 1] - offsets[code];
    return sum;
  });
  if (!segment.validity) return;
  forEachClearBit(segment.validity.get(), 0, segment.rows,
                  [&](size_t row) { bytes -= entries.stringAt(codes[row]).size(); });
}

template <typename Stored>
void gatherEntries(const Stored* __restrict entries, std::span<const uint32_t> codes,
                   Stored* __restrict to) {
#pragma GCC unroll 8
  for (size_t i = 0; i < codes.size(); ++i) to[i] = entries[codes[i]];
}

/// The entries are narrow already, so the rows are never wide.
void lookUpNumbers(const Segment& entries, std::span<const uint32_t> codes, const SegmentRoom& room,
                   Segment& segment) {
  const Encoding& encoding = segment.encoding = entries.encoding;
  segment.divisor = entries.divisor;
  segment.values = room.allocateValues(encoding, codes.size());
  const auto gather = [&]<typename Stored>(Stored) {
    auto* const to = static_cast<Stored*>(segment.values.get());
    gatherEntries(static_cast<const Stored*>(entries.values.get()), codes, to);
    if (encoding.kind != Kind::Integer) return;
    // Sixteen bytes have the base 0 and hold signed values.
    const Range stored = rangeOf<Stored>(to, codes.size());
    segment.statistics.range = {encoding.base + encoding.step * stored.min,
                                encoding.base + encoding.step * stored.max};
    if (stored.min == stored.max) segment.divisor = 0;
  };
  encoding.width == 16 ? gather(Int128{}) : visitWidth(encoding.width, gather);
}

}  // namespace

std::optional<Segment> viewSegment(const Type& type, std::span<const std::byte> values, size_t rows,
                                   const std::shared_ptr<const void>& owner) {
  if (values.empty()) return std::nullopt;
  const void* data = values.data();
  const auto width = static_cast<int>(values.size() / rows);
  Segment segment{.rows = rows,
                  .encoding = {type.isFloating() ? Kind::Floating : Kind::Integer, width},
                  .values = {owner, const_cast<void*>(data)}};
  ColumnStatistics& statistics = segment.statistics;
  if (type.isFloating()) {
    vectorized([&] {
      width == 4 ? findFiniteRange<float, int32_t>(data, rows, statistics)
                 : findFiniteRange<double, int64_t>(data, rows, statistics);
    });
    return segment;
  }
  statistics.range = width == 4 ? rangeOf<int32_t>(data, rows) : rangeOf<int64_t>(data, rows);
  checkRange(statistics.range, type);
  // What is stored is unsigned, and recoding works modulo 2^64.
  if (width == 4 && statistics.range.min < 0) return std::nullopt;

  const auto base = static_cast<uint64_t>(statistics.range.min);
  std::array<uint64_t, kBlockRows> block;
  for (size_t first = 0; first < rows && segment.divisor != 1; first += kBlockRows) {
    const std::span words(block.data(), std::min(kBlockRows, rows - first));
    unpack(segment.addressOf(first), width, 0, 1, words);
    segment.divisor = std::gcd(segment.divisor, commonDivisor(words, base));
  }
  return segment;
}

void checkUtf8(std::string_view text) {
  if (isAscii(text)) return;
  namespace utf = boost::locale::utf;
  const char* const end = text.data() + text.size();
  for (const char* next = text.data(); next != end;) {
    const utf::code_point point = utf::utf_traits<char>::decode(next, end);
    if (point == utf::illegal || point == utf::incomplete)
      throw InputError("a string is not UTF-8");
  }
}

Segment encodeEntries(const Type& type, StagedRows& staged, const SegmentRoom& room) {
  if (!type.isString()) return encodeSegment(type, staged, room);
  Segment entries;
  encodeFlat({staged.words.data(), staged.rows + 1}, staged.bytes.data(), room.arena, entries);
  checkText(type, entries);
  return entries;
}

Segment encodeCodes(const std::shared_ptr<const Segment>& entries, std::span<uint32_t> codes,
                    const StagedRows& staged, const SegmentRoom& room) {
  Segment segment = withValidity(staged, room.arena);
  if (segment.validRows() == 0) return segment;
  coverNulls<uint32_t>(staged, codes.data());
  segment.statistics = entries->statistics;
  segment.statistics.nulls = staged.nulls;
  if (entries->encoding.kind == Kind::Flat) {
    segment.dictionary = entries;
    keepCodes(codes, room, segment);
  } else {
    lookUpNumbers(*entries, codes, room, segment);
  }
  return segment;
}

Segment encodeSegment(const Type& type, StagedRows& staged, const SegmentRoom& room) {
  Segment segment = withValidity(staged, room.arena);
  if (segment.validRows() == 0) return segment;
  if (type.isString()) {
    encodeStrings(staged, room.arena, segment);
    checkText(type, segment);
  } else if (type.id() == TypeId::Float) {
    encodeFloating<float, int32_t>(staged, room, segment);
  } else if (type.id() == TypeId::Double) {
    encodeFloating<double, int64_t>(staged, room, segment);
  } else {
    encodeIntegers(type, staged, room, segment);
  }
  return segment;
}

}  // namespace kiln
