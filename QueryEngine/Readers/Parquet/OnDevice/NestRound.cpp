#include "QueryEngine/Readers/Parquet/OnDevice/NestRound.h"

#include <numeric>

#include "QueryEngine/Readers/Parquet/OnDevice/NestKernels.h"
#include "Shared/Packed.h"

namespace kiln::parquet {
namespace {

template <typename Value>
Value* arrayOf(ColumnStage& stage, uint64_t count) {
  return reinterpret_cast<Value*>(stage.allocate(count * sizeof(Value)));
}

}  // namespace

void NestRound::add(const GroupToLoad& group, std::span<ListedChunk> chunks) {
  groups_.push_back(group);
  for (ListedChunk& chunk : chunks) {
    chunk.firstRow = std::exchange(slots_, slots_ + slotsOf(*chunk.leaf, *group.group));
    starts_ += group.group->rows;
    hasWideLeaf_ |= packedWidth(chunk.leaf->type) == 16;
    for (const PagePlace& page : chunk.pages) entries_ += entriesOf(page, *chunk.leaf);
    leaves_.add(chunk);
  }
}

uint64_t NestRound::bytes() const {
  return leaves_.bytes() + slots_ * (hasWideLeaf_ ? 18 : 10) + entries_ * 12 + starts_ * 4;
}

/// Without levels if a kernel has failed.
kernels::Slots NestRound::decodeLeaves(ColumnStage& stage) {
  if (!leaves_.send(stage)) return {};
  const kernels::Slots slots{
      .levels = arrayOf<uint16_t>(stage, slots_ + 1),
      .values = arrayOf<uint64_t>(stage, slots_),
      .highs = hasWideLeaf_ ? arrayOf<uint64_t>(stage, slots_) : nullptr,
      .entries = {arrayOf<uint64_t>(stage, entries_), arrayOf<uint32_t>(stage, entries_)}};
  stage.work().queue->fill(reinterpret_cast<uint64_t>(slots.levels + slots_), 0, sizeof(uint16_t));
  uint32_t* const failed = stage.staging().failed;
  const staging::Staging staged{.rows = {slots_, {slots.values, sizeof(uint64_t)}},
                                .entries = slots.entries,
                                .failed = failed};
  const std::span pages = leaves_.decode(stage, staged, false);
  if (stage.hasFailed()) return {};
  runParquetKernel(stage, kernels::FinishSlots{pages.data(), slots, failed}, pages.size());
  return slots;
}

bool NestRound::run(ColumnStage& stage) {
  using kernels::NestTile;
  const kernels::Slots slots = decodeLeaves(stage);
  if (slots.levels == nullptr) return false;

  std::map<const Nest*, const kernels::NestNode*> nodes;
  std::vector<kernels::LeafChunk> chunks;
  std::vector<NestTile> tiles;
  uint32_t* starts = arrayOf<uint32_t>(stage, starts_);
  uint32_t slot = 0;
  for (const GroupToLoad& group : groups_) {
    const auto rows = static_cast<uint32_t>(group.group->rows);
    if (!nodes.contains(group.nest)) nodes[group.nest] = stage.upload(group.nest->nodes);
    for (uint32_t row = 0; row < rows; row += NestTile::kRows) {
      tiles.push_back({.group = {nodes[group.nest], slots, starts, rows},
                       .first = row,
                       .count = std::min(NestTile::kRows, rows - row),
                       .firstRow = group.firstRow + row,
                       .firstEntry = nextEntry_ + row});
    }
    nextEntry_ += rows;
    for (const Leaf* leaf : group.nest->leaves) {
      const auto end = static_cast<uint32_t>(slot + slotsOf(*leaf, *group.group));
      chunks.push_back({std::exchange(slot, end), end, std::exchange(starts, starts + rows), rows});
    }
  }
  const staging::Staging& to = stage.staging();
  runParquetKernel(stage, kernels::FindRows{stage.upload(chunks), slots, to.failed}, chunks.size());
  const NestTile* const sent = stage.upload(tiles);
  if (stage.hasFailed()) return false;

  Queue& queue = *stage.work().queue;
  const DeviceMemory measured = queue.allocate(tiles.size() * sizeof(uint64_t));
  runParquetKernel(stage, kernels::MeasureNests{sent, to, pointerTo<uint64_t>(measured)},
                   tiles.size());
  std::vector<uint64_t> places = downloadAll<uint64_t>(queue, measured);
  if (stage.hasFailed()) return false;
  uint8_t* const bytes = stage.allocate(std::reduce(places.begin(), places.end()));
  stage.keep(bytes);
  std::exclusive_scan(places.begin(), places.end(), places.begin(), uint64_t{0});
  runParquetKernel(stage, kernels::PackNests{sent, to, stage.upload(places), bytes}, tiles.size());
  return true;
}

}  // namespace kiln::parquet
