#include "QueryEngine/Storage/OnDevice/EncodeStaged.h"

#include "QueryEngine/Storage/Distinct.h"
#include "QueryEngine/Storage/MergedDictionary.h"
#include "QueryEngine/Storage/SegmentRoom.h"

namespace kiln {
namespace {

using Facts = DeviceColumn::Facts;
using staging::TileFacts;
using staging::tilesOf;

constexpr size_t kTilesInSegment = kSegmentRows / staging::kTileRows;

Facts blankFacts(uint64_t rows, const Encoding& encoding) {
  Facts facts{.whole = {.rows = rows, .encoding = encoding}};
  for (uint64_t row = 0; row < rows; row += kSegmentRows) {
    facts.segments.push_back({.rows = std::min<uint64_t>(kSegmentRows, rows - row)});
  }
  return facts;
}

struct Measured {
  int64_t min = INT64_MAX;
  int64_t max = INT64_MIN;
  uint64_t divisor = 0;
  uint64_t nulls = 0;
  uint64_t ups = 0;
  uint64_t downs = 0;

  explicit Measured(std::span<const TileFacts> tiles) {
    for (const TileFacts& tile : tiles) {
      if (divisor != 1 && hasValues() && tile.min <= tile.max) {
        const uint64_t gap =
            static_cast<uint64_t>(std::max(min, tile.min)) - std::min(min, tile.min);
        divisor = staging::commonDivisor(divisor, gap);
      }
      divisor = staging::commonDivisor(divisor, tile.divisor);
      min = std::min(min, tile.min);
      max = std::max(max, tile.max);
      nulls += tile.nulls;
      ups += tile.ups;
      downs += tile.downs;
    }
  }

  bool hasValues() const { return min <= max; }

  void describe(bool isFloating, Segment& segment) const {
    ColumnStatistics& statistics = segment.statistics;
    statistics.nulls = nulls;
    if (isFloating) {
      // Only a segment says that it has no finite value, by a range that is crossed.
      statistics.floatMin = hasValues() ? std::bit_cast<double>(orderBits(min)) : 1;
      statistics.floatMax = hasValues() ? std::bit_cast<double>(orderBits(max)) : 0;
    } else if (hasValues()) {
      statistics.range = {min, max};
      segment.divisor = divisor;
    }
  }
};

/// @param describe  Gets the tiles of each segment, and then those of the whole column.
template <typename MakeKernel>
Measured measureTiles(Facts& facts, ColumnArrays& arrays, const ColumnWork& work,
                      const MakeKernel& makeKernel,
                      FunctionRef<void(const Measured&, Segment&)> describe) {
  const uint64_t count = tilesOf(facts.whole.rows);
  const DeviceMemory found = work.queue->allocate(count * sizeof(TileFacts));
  work.run(makeKernel(pointerTo<TileFacts>(found)), count);
  const std::vector<TileFacts> tiles = downloadAll<TileFacts>(*work.queue, found);
  for (size_t i = 0; i < facts.segments.size(); ++i) {
    const std::span rest = std::span(tiles).subspan(i * kTilesInSegment);
    describe(Measured(rest.first(std::min(rest.size(), kTilesInSegment))), facts.segments[i]);
  }
  const Measured all(tiles);
  describe(all, facts.whole);
  if (all.nulls == 0) arrays.validity = {};
  return all;
}

/// Of numbers or codes, with step 1. Gives the count of distinct values if they are sorted.
std::optional<uint64_t> measureNumbers(Facts& facts, ColumnArrays& arrays, const ColumnWork& work) {
  Segment& whole = facts.whole;
  const staging::Keys keys = keysOf(whole, arrays);
  const auto kernel = [&](TileFacts* tiles) {
    return staging::MeasureNumbers{keys.rows, static_cast<uint64_t>(whole.encoding.base),
                                   keys.isFloating, tiles};
  };
  const Measured all = measureTiles(
      facts, arrays, work, kernel,
      [&](const Measured& found, Segment& segment) { found.describe(keys.isFloating, segment); });
  if (!all.hasValues()) whole.statistics.floatMin = 0;
  whole.statistics.sorted = !keys.isFloating && all.nulls == 0 && all.downs == 0;
  return whole.statistics.sorted ? std::optional(all.ups + 1) : std::nullopt;
}

void recode(staging::RecodeNumbers kernel, const Encoding& encoding, Segment& whole,
            ColumnArrays& arrays, const ColumnWork& work) {
  kernel.rows = keysOf(whole, arrays).rows;
  const bool inPlace = encoding.width == whole.encoding.width;
  const DeviceMemory values =
      inPlace ? arrays.values : work.queue->allocate(whole.rows * encoding.width);
  kernel.to = {values.owner.get(), static_cast<uint32_t>(encoding.width)};
  work.run(kernel, tilesOf(whole.rows));
  arrays.values = values;
  whole.encoding = encoding;
}

/// @param add  Queues a kernel that fills the sketch.
double estimateOnDevice(uint64_t most, const ColumnWork& work, FunctionRef<void(uint32_t*)> add) {
  const DeviceMemory sketch = allocateFilled(*work.queue, SketchEntry::kSlots * sizeof(uint32_t));
  add(pointerTo<uint32_t>(sketch));
  const std::vector<uint32_t> ranks = downloadAll<uint32_t>(*work.queue, sketch);
  return estimateFromRanks(std::vector<uint8_t>(ranks.begin(), ranks.end()), most);
}

double sketchKeys(const Segment& whole, const ColumnArrays& arrays, const ColumnWork& work) {
  return estimateOnDevice(whole.validRows(), work, [&](uint32_t* ranks) {
    work.run(staging::SketchKeys{keysOf(whole, arrays), ranks}, tilesOf(whole.rows));
  });
}

/// False if there are far more distinct strings than expected.
bool encodeAsCodes(const staging::UsedEntries& used, Facts& facts, ColumnArrays& arrays,
                   const ColumnWork& work, const LoadContext& workers) {
  Segment& whole = facts.whole;
  Queue& queue = *work.queue;
  const auto slotBits =
      static_cast<uint32_t>(bitWidth(3 * static_cast<uint64_t>(whole.statistics.distinct) + 64));
  const size_t room = size_t{1} << (slotBits - 1);
  const DeviceMemory slots = allocateFilled(queue, 2 * room * sizeof(uint32_t));
  const DeviceMemory codes = allocateFilled(queue, used.count * sizeof(uint32_t));
  const DeviceMemory addresses = queue.allocate(room * sizeof(uint64_t));
  const DeviceMemory lengths = queue.allocate(room * sizeof(uint32_t));
  const DeviceMemory places = queue.allocate(room * sizeof(uint32_t));
  const staging::Entries distinct{pointerTo<uint64_t>(addresses), pointerTo<uint32_t>(lengths)};
  const auto group = [&](uint32_t* counter) {
    return staging::GroupEntries{
        used,     pointerTo<uint32_t>(slots),  slotBits, pointerTo<uint32_t>(codes),
        distinct, pointerTo<uint32_t>(places), counter};
  };
  const auto count = work.count<uint32_t>(group, used.tasks());
  if (count > room) return false;

  // The host needs the dictionary anyway, and so sorts it.
  const Segment strings = work.fetch(distinct, count);
  const std::optional<MergedDictionary> merged =
      mergeDictionary(std::array{&strings}, count, workers);
  if (!merged) return false;
  const std::vector<uint32_t> slotOf =
      downloadAll<uint32_t>(queue, {places.owner, count * sizeof(uint32_t)});
  std::vector<uint32_t> codeOfSlot(2 * room);
  for (uint32_t i = 0; i < count; ++i) codeOfSlot[slotOf[i]] = merged->codes[0][i];
  queue.upload(slots.address(), codeOfSlot.data(), slots.bytes);
  const staging::Words ofEntry{codes.owner.get(), sizeof(uint32_t)};
  work.run(staging::RecodeNumbers{{used.count, ofEntry}, ofEntry, pointerTo<uint32_t>(slots)},
           tilesOf(used.count));
  const uint64_t entries = merged->entries->rows;
  recode({.table = pointerTo<uint32_t>(codes)}, {Encoding::Kind::Dictionary, widthFor(entries - 1)},
         whole, arrays, work);

  measureNumbers(facts, arrays, work);
  merged->entries->statistics.ascii = whole.statistics.ascii;
  whole.dictionary = merged->entries;
  whole.statistics.distinct = count;
  facts.distinctIsExact = true;
  return true;
}

}  // namespace

std::optional<Facts> encodeStagedNumbers(const Type& type, const Encoding& staged,
                                         ColumnArrays& arrays, const ColumnWork& work) {
  Facts facts = blankFacts(arrays.values.bytes / staged.width, staged);
  Segment& whole = facts.whole;
  ColumnStatistics& statistics = whole.statistics;
  std::optional<uint64_t> count = measureNumbers(facts, arrays, work);
  if (!type.isFloating()) {
    if (!type.range().contains(statistics.range)) return std::nullopt;
    if (const Encoding best = chooseEncoding(statistics.range, whole.divisor); best != staged) {
      recode({.shift = static_cast<uint64_t>(staged.base - best.base),
              .step = ExactDivisor(static_cast<uint64_t>(best.step))},
             best, whole, arrays, work);
    }
    statistics.sequential = count == whole.rows && statistics.range.span() == whole.rows - 1;
    if (!count)
      count = work.countIfDense(keysOf(whole, arrays), whole, bitsToCountWhileLoading(whole.rows));
  }
  facts.distinctIsExact = count.has_value();
  statistics.distinct = count ? static_cast<double>(*count) : sketchKeys(whole, arrays, work);
  return facts;
}

std::optional<Facts> encodeStagedUuids(const staging::Rows& staged, ColumnArrays& arrays,
                                       const ColumnWork& work) {
  Facts facts = blankFacts(staged.count, {Encoding::Kind::Integer, 16});
  const DeviceMemory values = work.queue->allocate(16 * staged.count);
  const auto kernel = [&](TileFacts* tiles) {
    return staging::GatherUuids{staged, pointerTo<uint64_t>(values), tiles};
  };
  const Measured all =
      measureTiles(facts, arrays, work, kernel, [](const Measured& found, Segment& segment) {
        constexpr Int128 kHalf = Int128{1} << 64;
        segment.statistics.nulls = found.nulls;
        segment.divisor = 1;
        if (found.hasValues())
          segment.statistics.range = {found.min * kHalf, found.max * kHalf + (kHalf - 1)};
      });
  if (all.min >= all.max) return std::nullopt;  // The host stores so narrow a range in fewer bytes.
  arrays.values = values;
  facts.whole.statistics.distinct = sketchKeys(facts.whole, arrays, work);
  return facts;
}

std::optional<Facts> encodeStagedStrings(const Type& type, const staging::Staging& staged,
                                         uint64_t entries, ColumnArrays& arrays,
                                         const ColumnWork& work, const LoadContext& workers) {
  Facts facts = blankFacts(
      staged.rows.count, {Encoding::Kind::Dictionary, static_cast<int>(staged.rows.values.width)});
  Segment& whole = facts.whole;
  ColumnStatistics& total = whole.statistics;
  const DeviceMemory marks = allocateFilled(*work.queue, entries);
  const staging::StringRows strings{staged.rows, staged.entries};
  const std::vector<staging::TileStrings> tiles = work.measure(strings, pointerTo<uint8_t>(marks));
  for (size_t i = 0; i < tiles.size(); ++i) {
    for (ColumnStatistics* statistics : {&total, &facts.segments[i / kTilesInSegment].statistics}) {
      statistics->nulls += tiles[i].nulls;
      statistics->totalBytes += tiles[i].bytes;
      statistics->maxBytes = std::max<uint64_t>(statistics->maxBytes, tiles[i].longest);
    }
  }
  if (total.maxBytes > staging::kMostStringBytes) return std::nullopt;

  const staging::UsedEntries used{staged.entries, pointerTo<uint8_t>(marks), entries};
  auto charset = staging::Charset::Ascii;
  total.distinct = estimateOnDevice(whole.validRows(), work, [&](uint32_t* ranks) {
    const auto kernel = [&](uint32_t* found) { return staging::SketchEntries{used, ranks, found}; };
    charset = static_cast<staging::Charset>(work.count<uint32_t>(kernel, used.tasks()));
  });
  if (charset == staging::Charset::Neither && type.isText()) return std::nullopt;
  total.ascii = charset == staging::Charset::Ascii;
  for (Segment& segment : facts.segments) segment.statistics.ascii = total.ascii;
  if (dictionaryPays(whole, workers) && encodeAsCodes(used, facts, arrays, work, workers))
    return facts;

  const ColumnArrays flat = work.pack(strings, tiles);
  arrays = {flat.values, total.nulls > 0 ? arrays.validity : DeviceMemory(), flat.bytes};
  whole.encoding = {Encoding::Kind::Flat, offsetWidthFor(total.totalBytes)};
  return facts;
}

}  // namespace kiln
