#include "QueryEngine/Readers/Parquet/OnDevice/LoadChunks.h"

#include "QueryEngine/Readers/Parquet/OnDevice/NestRound.h"
#include "QueryEngine/Readers/Parquet/PlainValues.h"
#include "Shared/Forced.h"

namespace kiln::parquet {
namespace {

/// A warp takes a page, so a round needs thousands to fill a GPU.
constexpr uint64_t kPagesInRound = 4096;
constexpr uint64_t kLeastRoundBytes = uint64_t{512} << 20;

/// Whether the kernels can take the page on trust, as far as its header goes.
bool suitsKernels(const PagePlace& page, const ListedChunk& chunk) {
  const Leaf& leaf = *chunk.leaf;
  const uint64_t levelBytes = page.repetitionBytes + page.levelBytes;
  if ((levelBytes > 0 && page.kind != PageKind::DataV2) ||
      std::max(page.repetitionBytes, page.levelBytes) > levelBytes ||
      std::max(page.plainBytes, page.storedBytes) > kernels::kMostPageBytes ||
      page.count > kernels::kMostPageRows ||
      levelBytes > std::min(page.plainBytes, page.storedBytes)) {
    return false;
  }
  if (page.kind != PageKind::Dictionary) {
    return canEncode(page.encoding, leaf.physical) && page.hasKnownLevels(leaf) &&
           (leaf.type != TypeId::Uuid || page.encoding != PageEncoding::SplitBytes);
  }
  const uint64_t bits = leaf.physical == Physical::Boolean ? 1 : 8 * plainBytesOf(leaf);
  return page.count * bits <= 8 * (isCompressed(page, chunk) ? page.plainBytes : page.storedBytes);
}

/// The same number for each group.
std::vector<ListedChunk> listChunks(std::span<const GroupToLoad> groups,
                                    const LoadContext& workers) {
  std::vector<ListedChunk> chunks;
  for (const auto& [file, only, nest, group, firstRow] : groups) {
    for (const Leaf* leaf : nest != nullptr ? std::span(nest->leaves) : std::span(&only, 1))
      chunks.push_back({file, leaf, group, firstRow});
  }
  const size_t inTask = chunks.size() / (8 * workers.pool.threads()) + 1;
  workers.forEach((chunks.size() + inTask - 1) / inTask, [&](size_t task) {
    OpenFile file;
    for (size_t i = task * inTask; i < std::min(chunks.size(), (task + 1) * inTask); ++i) {
      ListedChunk& chunk = chunks[i];
      chunk.pages =
          listPages(file.at(*chunk.file), chunk.chunk(), slotsOf(*chunk.leaf, *chunk.group));
    }
  });
  return chunks;
}

/// A warp is many times slower than a core, so a few long pages are the host's.
bool hostIsQuicker(uint64_t longestPage, uint64_t plainBytes, uint64_t rows, unsigned threads) {
  constexpr uint64_t kWarpNsOfByte = 6;  // Thrice that, but other columns load meanwhile.
  constexpr uint64_t kCoreNsOfByte = 1;
  constexpr uint64_t kCoreNsOfRow = 8;
  return !isForced(Forced::DeviceLoads) && !isForced(Forced::StrictLoads) &&
         longestPage * kWarpNsOfByte * threads > plainBytes * kCoreNsOfByte + rows * kCoreNsOfRow;
}

template <typename Round>
void stageGroups(std::span<const GroupToLoad> groups, std::span<ListedChunk> chunks,
                 uint32_t firstEntry, ColumnStage& stage) {
  for (auto next = groups.begin(); next != groups.end();) {
    const size_t leaves = chunks.size() / groups.size();
    Round round(firstEntry);
    const auto first = next;
    const auto isFull = [&] {
      // A few chunks more cost less than a round of their own.
      const bool isNearEnd = 4 * (groups.end() - next) < next - first;
      return round.bytes() >= (round.pages() < kPagesInRound || isNearEnd
                                   ? stage.roundBytes()
                                   : std::min(stage.roundBytes(), kLeastRoundBytes));
    };
    do {
      round.add(*next, chunks.subspan((next - groups.begin()) * leaves, leaves));
    } while (++next != groups.end() && !isFull());
    if (!round.run(stage)) return;
    firstEntry = round.nextEntry();
  }
}

}  // namespace

std::shared_ptr<const DeviceColumn> loadChunks(ColumnStage::Shape shape, const SliceList& known,
                                               std::span<const GroupToLoad> groups,
                                               const LoadContext& workers) try {
  shape.pointsAtUuids = shape.type == TypeId::Uuid;
  if (shape.pointsAtUuids && !known.empty()) return nullptr;
  std::vector<ListedChunk> listed = listChunks(groups, workers);
  known.describe(shape);
  const uint64_t knownEntries = shape.entries;
  uint64_t longestPage = 0;
  uint64_t plainBytes = 0;
  uint64_t slots = 0;
  for (const ListedChunk& chunk : listed) {
    shape.mayHaveNulls |= chunk.leaf->definition > 0;
    slots += slotsOf(*chunk.leaf, *chunk.group);
    if (chunk.pages.empty()) return nullptr;
    for (const PagePlace& page : chunk.pages) {
      if (!suitsKernels(page, chunk)) return nullptr;
      if (!shape.type.isNested()) shape.entries += entriesOf(page, *chunk.leaf);
      plainBytes += page.plainBytes;
      if (isCompressed(page, chunk)) longestPage = std::max(longestPage, page.plainBytes);
    }
  }
  if (hostIsQuicker(longestPage, plainBytes, std::max(shape.rows, slots), workers.pool.threads()))
    return nullptr;
  if (shape.type.isString() || shape.pointsAtUuids) shape.stringBytes += plainBytes;
  if (shape.type.isNested()) {
    for (const GroupToLoad& group : groups) shape.entries += group.group->rows;
    shape.stringBytes += 4 * slots;
  }
  return ColumnStage::build(shape, workers, [&](ColumnStage& stage) {
    known.stage(stage);
    const auto stageAll = shape.type.isNested() ? stageGroups<NestRound> : stageGroups<PageRound>;
    stageAll(groups, listed, static_cast<uint32_t>(knownEntries), stage);
  });
} catch (const InputError&) {
  return nullptr;
}

}  // namespace kiln::parquet
