#include "QueryEngine/Readers/Parquet/ChunkDecoder.h"

#include "QueryEngine/Arrow/ArrowExport.h"
#include "QueryEngine/Readers/Parquet/PlainValues.h"
#include "QueryEngine/Readers/Parquet/Thrift.h"
#include "QueryEngine/Storage/Packing.h"
#include "Shared/Text.h"

namespace kiln::parquet {
namespace {

template <typename Value>
std::span<Value> firstOf(std::vector<Value>& values, size_t count) {
  if (values.size() < count) values.resize(std::max(count, values.size() + values.size() / 2));
  return {values.data(), count};
}

bool isWide(const Leaf& leaf) {
  return leaf.type == TypeId::UInt64 || leaf.type == TypeId::Uuid ||
         (leaf.physical == Physical::FixedBytes && leaf.type.precision() > 18);
}

template <typename Stored, typename Value>
void widenAll(const char* from, std::span<Value> to) {
  const auto loop = [](const char* __restrict stored, size_t count, Value* __restrict values) {
    for (size_t i = 0; i < count; ++i) values[i] = static_cast<Value>(loadAt<Stored>(stored, i));
  };
  vectorized([&] { loop(from, to.size(), to.data()); });
}

void readShortDecimals(const char* from, size_t length, std::span<uint64_t> to) {
  for (uint64_t& value : to) {
    if (length <= 8) {
      const auto word = static_cast<int64_t>(__builtin_bswap64(loadAt<uint64_t>(from)));
      value = static_cast<uint64_t>(word >> (64 - 8 * length));
    } else {
      const Int128 wide = bigEndianInteger({from, length});
      value = static_cast<uint64_t>(wide);
      if (static_cast<int64_t>(value) != wide) damaged("a decimal has too many digits");
    }
    from += length;
  }
}

void readInt96(const char* from, std::span<uint64_t> to) {
  for (uint64_t& micros : to) {
    micros = microsOfInt96(loadAt<int64_t>(from), loadAt<uint32_t>(from + 8));
    from += 12;
  }
}

/// Takes `count` plain numbers from the front of `bytes`, as the staged rows from `first` on.
void stageNumbers(const Leaf& leaf, std::string_view& bytes, size_t first, size_t count,
                  StagedRows& staged) {
  const size_t width = plainBytesOf(leaf);
  const char* from = takeBytes(bytes, count * width).data();
  const std::span words = firstOf(staged.words, first + count).subspan(first);
  if (isWide(leaf)) {
    const std::span wide = firstOf(staged.wide, first + count).subspan(first);
    if (leaf.physical == Physical::Int64) return widenAll<uint64_t>(from, wide);
    for (size_t i = 0; i < count; ++i) {
      wide[i] = leaf.type == TypeId::Uuid
                    ? static_cast<Int128>(fromArrowUuid(loadAt<UInt128>(from, i)))
                    : bigEndianInteger({from + i * width, width});
    }
  } else if (leaf.physical == Physical::FixedBytes) {
    readShortDecimals(from, width, words);
  } else if (leaf.physical == Physical::Int96) {
    readInt96(from, words);
  } else if (leaf.physical != Physical::Int32) {
    std::memcpy(reinterpret_cast<char*>(staged.words.data()) + first * width, from, count * width);
  } else if (leaf.type == TypeId::UInt32) {
    widenAll<uint32_t>(from, words);
  } else {
    widenAll<int32_t>(from, words);
  }
  if (leaf.unit == Unit::Same) return;
  for (uint64_t& word : words) {
    auto ticks = static_cast<int64_t>(word);
    if (!toMicros(ticks, leaf.unit)) damaged("a timestamp is out of range");
    word = static_cast<uint64_t>(ticks);
  }
}

/// The same for strings, which `staged.words[first]` says where to put.
void stageStrings(std::string_view& bytes, size_t first, size_t count, StagedRows& staged) {
  // Both sides are padded, so a short string takes one move of a fixed size.
  constexpr size_t kShort = 48;
  static_assert(kShort <= DeviceMemory::kPaddingBytes);
  if (4 * count > bytes.size()) damaged("a string is cut off");
  uint64_t* const offsets = firstOf(staged.words, first + count + 1).data() + first;
  if (first == 0) offsets[0] = 0;
  uint64_t end = offsets[0];
  char* to = firstOf(staged.bytes, end + kShort).data();
  uint64_t room = staged.bytes.size() - kShort;
  const char* from = bytes.data();
  uint64_t left = bytes.size();
  for (size_t i = 1; i <= count; ++i) {
    const uint64_t length = loadAt<uint32_t>(from);
    if (length + 4 > left) damaged("a string is cut off");
    if (end + length > room) [[unlikely]] {
      const uint64_t expected = std::min(left, (count - i + 1) * length * 5 / 4);
      to = firstOf(staged.bytes, end + std::max(length, expected) + kShort).data();
      room = staged.bytes.size() - kShort;
    }
    std::memcpy(to + end, from + 4, kShort);
    if (length > kShort) std::memcpy(to + end, from + 4, length);
    offsets[i] = end += length;
    from += length + 4;
    left -= length + 4;
  }
  bytes = {from, left};
}

/// Moves the first `present` values to their rows, from the last one back. A NULL repeats the value
/// before it, or `before`.
template <typename Value>
void spreadOverNulls(std::span<const uint32_t> levels, size_t present, void* values,
                     Value before = 0) {
  for (size_t row = levels.size(); row-- > 0;) {
    const Value value = present > 0 ? loadAt<Value>(values, present - 1) : before;
    std::memcpy(static_cast<char*>(values) + row * sizeof(Value), &value, sizeof(Value));
    present -= levels[row] != 0 ? 1 : 0;
  }
}

/// Gathers the rows of pages until they fill a segment, or the pages change from codes to plain
/// values. Codes stay codes until then, so only a dictionary's entries are converted and measured.
class Decoder {
 public:
  Decoder(const Leaf& leaf, const GroupRows& wanted, DecoderScratch& scratch,
          const SegmentRoom& room, uint16_t* levels = nullptr)
      : leaf_(leaf),
        wanted_(wanted),
        scratch_(scratch),
        staged_(scratch.staged),
        room_(room),
        levels_(levels) {
    staged_.isWide = isWide(leaf);
    clear();
  }

  std::vector<Segment> decode(const File& file, const StopToken& stop) && {
    const Chunk& chunk = wanted_.group->chunks[leaf_.chunk];
    const DeviceMemory stored = file.read(chunk.offset, chunk.bytes);
    for (std::string_view bytes = bytesOf(stored); done_ < wanted_.end;) {
      stop.check();
      const Page page = takePage(bytes, chunk.codec, leaf_);
      page.isDictionary ? readDictionary(page) : readRows(page);
    }
    flush();
    return std::move(segments_);
  }

 private:
  void readDictionary(const Page& page) {
    flush();
    entries_ = nullptr;
    if (page.count > 8 * page.values.size()) damaged("a dictionary is cut off");
    if (page.count == 0) return;
    values_ = page.values;
    if (leaf_.physical == Physical::Boolean) unpackBooleans(page.count);
    stagePlain(page.count);
    staged_.rows = page.count;
    SegmentArena passing;  // Numbers are looked up, and their entries dropped.
    entries_ = std::make_shared<const Segment>(namingColumn([&] {
      return encodeEntries(leaf_.type, staged_,
                           {leaf_.type.isString() ? room_.arena : passing, room_.draft});
    }));
    clear();
  }

  void readRows(const Page& page) {
    if (page.count > slotsOf(leaf_, *wanted_.group) - done_) {
      damaged("a column has more rows than its row group");
    }
    if (page.count == 0) return;
    const std::span<uint32_t> levels = readLevels(page);
    startValues(page, page.count - std::ranges::count(levels, 0U));
    // Long strings make short segments, which are staged within the caches.
    constexpr uint64_t kMostTextBytes = uint64_t{4} << 20;
    const bool isPlainText = leaf_.type.isString() && !isCoded_;
    const uint64_t rowsAtOnce =
        isPlainText ? kMostTextBytes / (values_.size() / page.count + 1) + 1 : kSegmentRows;
    for (uint64_t row = 0; row < page.count && done_ < wanted_.end;) {
      const bool isSkipped = done_ < wanted_.begin;
      const uint64_t count = std::min({page.count - row, rowsAtOnce, kSegmentRows - staged_.rows,
                                       (isSkipped ? wanted_.begin : wanted_.end) - done_});
      stageRows(count, levels.empty() ? levels : levels.subspan(row, count));
      row += count;
      done_ += count;
      if (isSkipped) clear();
      const bool hasMuchText = isPlainText && staged_.words[staged_.rows] >= kMostTextBytes / 8 * 7;
      if (staged_.rows == kSegmentRows || hasMuchText) flush();
    }
  }

  /// 0 for each slot without a value. Empty if all have one.
  std::span<uint32_t> readLevels(const Page& page) {
    const uint32_t most = leaf_.definition;
    if (levels_ == nullptr && (most == 0 || startsWithRun(page.levels, most, page.count)))
      return {};
    const std::span levels = firstOf(scratch_.pageLevels, page.count);
    const auto decodeLevels = [&](std::string_view runs, uint32_t greatest) {
      greatest > 0 ? decodeRuns(runs, bitsOfLevel(greatest), levels)
                   : static_cast<void>(std::ranges::fill(levels, 0));
    };
    uint16_t* const kept = levels_ != nullptr ? levels_ + done_ : nullptr;
    if (kept != nullptr) {
      decodeLevels(page.repetitions, leaf_.repetition);
      for (size_t i = 0; i < levels.size(); ++i) kept[i] = static_cast<uint16_t>(levels[i] << 8);
    }
    decodeLevels(page.levels, most);
    for (size_t i = 0; kept != nullptr && i < levels.size(); ++i) kept[i] |= levels[i];
    if (most != 1) {
      for (uint32_t& level : levels) level = level >= most ? 1 : 0;
    }
    return levels;
  }

  /// Readies `values_` or `codes_` to give the page's values.
  void startValues(const Page& page, size_t present) {
    values_ = page.values;
    if (present == 0) return;
    if (!canEncode(page.encoding, leaf_.physical)) {
      damaged("a page has an encoding that its column cannot have");
    }
    if (isCoded(page.encoding) != isCoded_) flush();
    isCoded_ = isCoded(page.encoding);
    if (isCoded_) {
      const auto bits = static_cast<uint8_t>(takeBytes(values_, 1)[0]);
      decodeRuns(values_, bits, codes_ = firstOf(scratch_.pageCodes, present));
      if (!entries_ || rangeOf<uint32_t>(codes_.data(), present).max >= entries_->rows) {
        damaged("a code lies outside its dictionary");
      }
    } else if (page.encoding == PageEncoding::Runs) {
      takeBytes(values_, 4);
      decodeRuns(values_, 1, codes_ = firstOf(scratch_.pageCodes, present));
    } else if (page.encoding != PageEncoding::Plain) {
      plain_ = toPlain(page, leaf_, present);
      values_ = bytesOf(plain_);
    } else if (leaf_.physical == Physical::Boolean) {
      unpackBooleans(present);
    }
  }

  void unpackBooleans(size_t count) {
    const char* bits = takeBytes(values_, (count + 7) / 8).data();
    codes_ = firstOf(scratch_.pageCodes, count);
    for (size_t i = 0; i < count; ++i) codes_[i] = testBit(bits, i) ? 1 : 0;
  }

  std::span<const uint32_t> takeCodes(size_t count) {
    return std::exchange(codes_, codes_.subspan(count)).first(count);
  }

  /// Puts values side by side behind the staged rows.
  void stagePlain(size_t count) {
    const size_t first = staged_.rows;
    if (leaf_.type.isString()) return stageStrings(values_, first, count, staged_);
    if (leaf_.physical != Physical::Boolean) {
      if (count > 0) stageNumbers(leaf_, values_, first, count, staged_);
      return;
    }
    std::ranges::transform(takeCodes(count), firstOf(staged_.words, first + count).data() + first,
                           [](uint32_t bit) { return bit != 0 ? 1 : 0; });
  }

  /// @param levels  Empty if no row is NULL.
  void stageRows(size_t count, std::span<const uint32_t> levels) {
    const size_t first = staged_.rows;
    const size_t nulls = std::ranges::count(levels, 0U);
    const size_t present = count - nulls;
    if (isCoded_) {
      uint32_t* const codes = firstOf(scratch_.stagedCodes, first + count).data() + first;
      std::ranges::copy(takeCodes(present), codes);
      if (nulls > 0) spreadOverNulls<uint32_t>(levels, present, codes);
    } else {
      stagePlain(present);
      if (nulls > 0) spreadPlain(levels, present);
    }
    for (size_t i = 0; nulls > 0 && i < count; ++i) {
      const uint64_t isNull = levels[i] == 0 ? 1 : 0;
      staged_.validity[(first + i) / 64] &= ~(isNull << ((first + i) % 64));
    }
    staged_.rows += count;
    staged_.nulls += nulls;
  }

  void spreadPlain(std::span<const uint32_t> levels, size_t present) {
    const size_t first = staged_.rows;
    uint64_t* const words = firstOf(staged_.words, first + levels.size() + 1).data();
    if (leaf_.type.isString()) {
      spreadOverNulls<uint64_t>(levels, present, words + first + 1, words[first]);
    } else if (staged_.isWide) {
      Int128* const wide = firstOf(staged_.wide, first + levels.size()).data();
      spreadOverNulls<Int128>(levels, present, wide + first);
    } else if (leaf_.physical == Physical::Float) {
      spreadOverNulls<uint32_t>(levels, present, reinterpret_cast<char*>(words) + 4 * first);
    } else {
      spreadOverNulls<uint64_t>(levels, present, words + first);
    }
  }

  void flush() {
    if (staged_.rows == 0) return;
    segments_.push_back(namingColumn([this] {
      if (!isCoded_) return encodeSegment(leaf_.type, staged_, room_);
      return encodeCodes(entries_, firstOf(scratch_.stagedCodes, staged_.rows), staged_, room_);
    }));
    if (room_.firstRow) *room_.firstRow += staged_.rows;
    if (room_.part && leaf_.type.isString()) room_.draft->strings.addEarly(*room_.part, segments_);
    clear();
  }

  void clear() {
    staged_.rows = staged_.nulls = 0;
    staged_.validity.assign(wordsForBits(kSegmentRows), ~uint64_t{0});
  }

  Segment namingColumn(FunctionRef<Segment()> encode) const {
    try {
      return encode();
    } catch (const InputError& error) {
      throw InputError(concat("in its column ", quoteName(leaf_.name), ", ", error.what()));
    }
  }

  const Leaf& leaf_;
  const GroupRows& wanted_;
  DecoderScratch& scratch_;
  StagedRows& staged_;
  SegmentRoom room_;
  uint16_t* levels_;
  std::vector<Segment> segments_;
  std::shared_ptr<const Segment> entries_;
  uint64_t done_ = 0;
  bool isCoded_ = false;     ///< Of the staged rows.
  std::string_view values_;  ///< What is left of the page: these, or codes or booleans.
  std::span<uint32_t> codes_;
  DeviceMemory plain_;  ///< Holds `values_` if the page had another encoding.
};

}  // namespace

std::vector<Segment> decodeChunk(const File& file, const Leaf& leaf, const GroupRows& rows,
                                 DecoderScratch& scratch, const SegmentRoom& room,
                                 const StopToken& stop) {
  return Decoder(leaf, rows, scratch, room).decode(file, stop);
}

std::vector<Segment> decodeSlots(const File& file, const Leaf& leaf, const RowGroup& group,
                                 DecoderScratch& scratch, const SegmentRoom& room, uint16_t* levels,
                                 const StopToken& stop) {
  const GroupRows all{&group, 0, slotsOf(leaf, group)};
  return Decoder(leaf, all, scratch, room, levels).decode(file, stop);
}

}  // namespace kiln::parquet
