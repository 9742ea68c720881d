#pragma once

#include "QueryEngine/Readers/Parquet/OnDevice/ByteArrays.h"
#include "QueryEngine/Storage/OnDevice/Staging.h"

// The kernels that turn decompressed pages into staged rows, with a warp for each page.

namespace kiln::parquet::kernels {

struct PlainPage {
  Input values;
  Input levels;  ///< Of definition.
  Input repetitions;
  uint64_t firstRow = 0;
  uint32_t count = 0;  ///< Of slots, or of a dictionary's entries.
  /// Of strings: the staged entry of its first value, or of its dictionary's.
  uint32_t firstEntry = 0;
  const uint8_t* dictionary = nullptr;  ///< Its plain values.
  uint32_t dictionaryCount = 0;
  uint32_t roomBytes = 0;  ///< For prefixed strings.
  uint8_t* room = nullptr;
  uint8_t width = 0;  ///< Of a plain number.
  Physical physical = Physical::Boolean;
  Unit unit = Unit::Same;
  bool isUnsigned = false;
  PageEncoding encoding = PageEncoding::Plain;
  uint8_t definition = 0;  ///< The greatest levels.
  uint8_t repetition = 0;
  bool hasLevelsInValues = false;
  bool isDictionary = false;
  bool isUuid = false;
  bool isText = false;  ///< This and the range of its type only for `FinishSlots`.
  int64_t min = INT64_MIN;
  int64_t max = INT64_MAX;

  bool hasDeltas() const {
    return encoding >= PageEncoding::Deltas && encoding <= PageEncoding::DeltaStrings;
  }
  void findLevels() {
    if (hasLevelsInValues && repetition > 0) repetitions = values.take(values.number(4));
    if (hasLevelsInValues && definition > 0) levels = values.take(values.number(4));
  }
};

/// Its encoding suits its type, and a dictionary of numbers has all its bytes.
class PageDecoder {
 public:
  PageDecoder(const PlainPage& page, const staging::Staging& to) : page_(page), to_(to) {
    page_.findLevels();
  }

  bool decodeUsual() {
    if (isCoded(page_.encoding) || page_.encoding == PageEncoding::Runs) return decodeRuns();
    return page_.physical == Physical::Bytes ? decodeTexts(PlainTexts{page_.values})
                                             : decodeFixed();
  }

  bool decodeDeltas() {
    if (page_.encoding == PageEncoding::Deltas) return decodeSums();
    if (page_.encoding == PageEncoding::DeltaLengths)
      return decodeTexts(DeltaLengthTexts(page_.values));
    return decodeTexts(PrefixedTexts(page_.values, page_.room, page_.roomBytes));
  }

 private:
  /// `take(count, values)` gives the next values to the first lanes, or fails.
  template <typename Take>
  bool decodeRows(const Take& take) {
    RunReader levels(page_.levels, bitsOfLevel(page_.definition));
    for (uint32_t row = 0; row < page_.count; row += kLanes) {
      const uint32_t count = lesser(kLanes, page_.count - row);
      const auto all = static_cast<uint32_t>(lowBits(count));
      uint32_t present = all;
      if (page_.definition > 0) {
        const auto level = levels.take(count);
        present = lanesWhere([&](uint32_t lane) { return level[lane] >= page_.definition; });
      }
      PerLane<uint64_t> values{};
      if (levels.failed() || (present != 0 && !take(__builtin_popcount(present), values)))
        return false;
      taken_ += __builtin_popcount(present);
      if (present != all) {
        values = shuffle(values, [&](uint32_t lane) -> uint32_t {
          return __builtin_popcountll(present & lowBits(lane));
        });
      }
      if (!page_.isDictionary) to_.store(page_.firstRow + row, count, present, values);
    }
    return true;
  }

  /// @param low  The first eight of a plain number's bytes.
  uint64_t convert(uint64_t low, uint64_t high) const {
    auto value = static_cast<int64_t>(low);
    bool fits = true;
    if (page_.physical == Physical::FixedBytes) {
      const auto top =
          static_cast<__uint128_t>(__builtin_bswap64(low)) << 64 | __builtin_bswap64(high);
      const __int128_t wide = static_cast<__int128_t>(top) >> (128 - 8 * page_.width);
      value = static_cast<int64_t>(wide);
      fits = value == wide;
    } else if (page_.physical == Physical::Int96) {
      value = static_cast<int64_t>(microsOfInt96(value, static_cast<uint32_t>(high)));
    } else if (page_.width == 4) {
      value = page_.isUnsigned ? int64_t{static_cast<uint32_t>(low)} : static_cast<int32_t>(low);
    } else {
      fits = !page_.isUnsigned || value >= 0;
    }
    if (!fits || !toMicros(value, page_.unit)) to_.fail();
    return static_cast<uint64_t>(value);
  }

  uint64_t plainAt(const uint8_t* values, uint32_t index) const {
    if (page_.physical == Physical::Boolean) return values[index / 8] >> index % 8 & 1;
    const uint8_t* const bytes = values + uint64_t{index} * page_.width;
    if (page_.isUuid) return reinterpret_cast<uint64_t>(bytes);
    return convert(page_.width == 4 ? halfWordAt(bytes) : wordAt(bytes),
                   page_.width > 8 ? wordAt(bytes + 8) : 0);
  }

  /// Stream k holds byte k of every value.
  uint64_t splitAt(uint32_t index, uint32_t streamBytes) const {
    uint64_t low = 0;
    uint64_t high = 0;
    for (uint32_t k = 0; k < page_.width; ++k) {
      const uint64_t byte = uint64_t{page_.values.at[k * streamBytes + index]} << 8 * (k % 8);
      low |= k < 8 ? byte : 0;
      high |= k < 8 ? 0 : byte;
    }
    return convert(low, high);
  }

  bool decodeFixed() {
    const uint32_t bytes = page_.values.left;
    const uint32_t most = page_.physical == Physical::Boolean ? 8 * bytes : bytes / page_.width;
    const bool isSplit = page_.encoding == PageEncoding::SplitBytes;
    const bool isWhole = decodeRows([&](uint32_t count, PerLane<uint64_t>& values) {
      if (count > most - taken_) return false;
      values = perLane([&](uint32_t lane) {
        if (lane >= count) return uint64_t{0};
        return isSplit ? splitAt(taken_ + lane, most) : plainAt(page_.values.at, taken_ + lane);
      });
      return true;
    });
    return isWhole && (!isSplit || taken_ * page_.width == bytes);
  }

  /// Codes, or booleans.
  bool decodeRuns() {
    const bool areBooleans = page_.encoding == PageEncoding::Runs;
    Input in = page_.values;
    const uint32_t first = in.number(areBooleans ? 4 : 1);
    RunReader runs(in, areBooleans ? 1 : first);
    return decodeRows([&](uint32_t count, PerLane<uint64_t>& values) {
      const auto codes = runs.take(count);
      const auto isOutside = [&](uint32_t lane) { return codes[lane] >= page_.dictionaryCount; };
      if (runs.failed() || (!areBooleans && lanesWhere(isOutside) != 0)) return false;
      values = perLane([&](uint32_t lane) -> uint64_t {
        if (areBooleans) return codes[lane] != 0 ? 1 : 0;
        if (page_.physical == Physical::Bytes) return page_.firstEntry + codes[lane];
        return plainAt(page_.dictionary, codes[lane]);
      });
      return true;
    });
  }

  bool decodeSums() {
    DeltaReader deltas(page_.values);
    const bool isWhole = decodeRows([&](uint32_t count, PerLane<uint64_t>& values) {
      const auto sums = deltas.take(count);
      values = perLane([&](uint32_t lane) { return convert(sums[lane], 0); });
      return !deltas.failed();
    });
    return isWhole && deltas.unread() == 0;
  }

  template <typename Reader>
  bool decodeTexts(Reader reader) {
    const bool isWhole = decodeRows([&](uint32_t count, PerLane<uint64_t>& values) {
      const Texts texts = reader.take(count);
      if (reader.failed()) return false;
      values = perLane([&](uint32_t lane) -> uint64_t {
        if (lane >= count) return 0;
        if (page_.physical == Physical::Bytes) {
          return to_.setEntry(page_.firstEntry + taken_ + lane, texts.bytesOf(lane),
                              texts.lengths[lane]);
        }
        if (texts.lengths[lane] != page_.width) to_.fail();
        return plainAt(texts.bytesOf(lane), 0);
      });
      return true;
    });
    return isWhole && reader.unread() == 0;
  }

  PlainPage page_;
  const staging::Staging& to_;
  uint32_t taken_ = 0;  ///< Values, and so not NULLs.
};

struct DecodePages {
  static constexpr const char* kName = "DecodePages";
  const PlainPage* pages;
  staging::Staging to;

  void operator()(uint64_t task) const {
    if (!pages[task].hasDeltas() && !PageDecoder(pages[task], to).decodeUsual()) to.fail();
  }
};

/// Apart, since these need twice the registers.
struct DecodeDeltaPages : DecodePages {
  static constexpr const char* kName = "DecodeDeltaPages";
  void operator()(uint64_t task) const {
    if (pages[task].hasDeltas() && !PageDecoder(pages[task], to).decodeDeltas()) to.fail();
  }
};

/// Finds the room that each page of prefixed strings needs.
struct MeasurePages {
  static constexpr const char* kName = "MeasurePages";
  const PlainPage* pages;
  uint64_t* roomBytes;

  void operator()(uint64_t task) const {
    PlainPage page = pages[task];
    page.findLevels();
    const bool isPrefixed = page.encoding == PageEncoding::DeltaStrings;
    roomBytes[task] = isPrefixed ? PrefixedTexts(page.values, nullptr, 0).measure(page.count) : 0;
  }
};

}  // namespace kiln::parquet::kernels
