#include "QueryEngine/Codegen/Operators/Zones.h"

#include <algorithm>
#include <map>

#include "QueryEngine/Device/MemoryBudget.h"
#include "QueryEngine/Plan/ValueBounds.h"

namespace kiln {
namespace {

/// A table's rows in blocks of one size, since the zones of two columns need not start together.
class ZoneBlocks {
 public:
  ZoneBlocks(const Table& table, const Scan& scan) : table_(table), scan_(scan) {}

  uint64_t blockRows() const {
    constexpr uint64_t kMostBlocks = 1024;  // So that compiling takes no longer for large tables.
    return (table_.rows() / kMostBlocks / Grain::kAlignment + 1) * Grain::kAlignment;
  }
  uint64_t count() const { return (table_.rows() + blockRows() - 1) / blockRows(); }

  /// None for a block of which nothing is known.
  std::vector<std::optional<Range>> rangesOfColumn(ColumnId id) const {
    return rangesOf(std::ranges::find(scan_.columns, id, &Scan::Binding::column)->field);
  }

  ValueBounds boundsOf(ColumnId id, uint64_t block) {
    const auto binding = std::ranges::find(scan_.columns, id, &Scan::Binding::column);
    if (binding == scan_.columns.end()) return {};
    const auto [entry, isNew] = ranges_.try_emplace(id);
    if (isNew) entry->second = rangesOf(binding->field);
    const std::optional<Range>& range = entry->second[block];
    if (!range) return {};
    const ColumnPtr entries = table_.column(binding->field)->dictionary();
    if (!entries) return {range->min, range->max};
    return {entries->at(static_cast<uint64_t>(range->min)),
            entries->at(static_cast<uint64_t>(range->max))};
  }

 private:
  std::vector<std::optional<Range>> rangesOf(size_t field) const {
    std::vector<std::optional<Range>> ranges(count());
    const ColumnPtr column = table_.column(field);
    const Encoding::Kind kind = column->encoding().kind;
    const bool isOrdered = kind == Encoding::Kind::Dictionary ||
                           (kind == Encoding::Kind::Integer && column->type() != TypeId::Interval);
    const std::vector<Zone> zones = column->zones();
    if (!isOrdered || zones.size() < 2) return ranges;
    const uint64_t size = blockRows();
    for (const Zone& zone : zones) {
      if (zone.nulls == zone.rows) continue;
      for (uint64_t i = zone.firstRow / size; i * size < zone.firstRow + zone.rows; ++i) {
        ranges[i] = ranges[i].value_or(zone.range).unite(zone.range);
      }
    }
    return ranges;
  }

  const Table& table_;
  const Scan& scan_;
  std::map<ColumnId, std::vector<std::optional<Range>>> ranges_;
};

/// Gaps in between are scanned: each range would cost a launch, which a GPU notices.
RowSpanToScan trim(uint64_t blocks, uint64_t blockRows, FunctionRef<bool(uint64_t)> isEmpty) {
  uint64_t first = 0;
  while (first + 1 < blocks && isEmpty(first)) ++first;
  while (first + 1 < blocks && isEmpty(blocks - 1)) --blocks;
  return {first * blockRows, blocks * blockRows};
}

}  // namespace

void skipZones(const Table& table, const Scan& scan, std::span<const ExprPtr> conditions,
               Pipeline& pipeline) {
  ZoneBlocks blocks(table, scan);
  const auto isEmpty = [&](uint64_t block) {
    const auto boundsOf = [&](ColumnId id) { return blocks.boundsOf(id, block); };
    return std::ranges::any_of(conditions,
                               [&](const ExprPtr& each) { return !mayPass(*each, boundsOf); });
  };
  pipeline.span = trim(blocks.count(), blocks.blockRows(), isEmpty);
}

void skipZones(const Table& table, const Scan& scan, ColumnId column, const KeySet& keys,
               Pipeline& pipeline) {
  constexpr uint64_t kRowsWorthWaitingFor = 1
                                            << 24;  // On a GPU, which must finish the build first.
  constexpr UInt128 kOverlap = 8;
  const auto fetch = keys.fetcher();
  if (!fetch || pipeline.spanOfRun) return;
  const ZoneBlocks blocks(table, scan);
  std::vector<std::optional<Range>> ranges = blocks.rangesOfColumn(column);
  std::optional<Range> all;
  UInt128 spans = 0;
  for (const std::optional<Range>& range : ranges) {
    if (!range) return;
    all = all.value_or(*range).unite(*range);
    spans += range->span();
  }
  if (!all || spans * kOverlap > all->span() * ranges.size()) return;
  pipeline.spanOfRun = [fetch, ranges = std::move(ranges),
                        size = blocks.blockRows()](Frame& frame) {
    if (!worksInHostMemory(frame.device()) && ranges.size() * size < kRowsWorthWaitingFor)
      return RowSpanToScan();
    const KeySet::Copy hasKeyIn = fetch(frame);
    return trim(ranges.size(), size, [&](uint64_t block) { return !hasKeyIn(*ranges[block]); });
  };
}

}  // namespace kiln
