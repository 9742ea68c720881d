#include "QueryEngine/Codegen/Structures/GroupingCosts.h"

#include <algorithm>
#include <bit>
#include <map>

#include "QueryEngine/Codegen/Structures/GroupPartitions.h"
#include "Shared/Forced.h"

namespace kiln {
namespace {

/// Above this many groups, workers rarely meet in one.
constexpr double kFewGroups = 16384;
/// Tables that each worker has to itself pay while they stay in its caches.
constexpr double kMaxExclusiveGroups = 1 << 19;

/// Whether a sample shows a key in about one row of a hundred, or more.
bool hasCommonKey(const std::vector<Lazy>& sources) {
  constexpr uint64_t kSamples = 256;
  constexpr int kCommonCount = 4;
  std::vector<std::vector<Scalar>> keys(kSamples);
  for (const Lazy& source : sources) {
    const ColumnPtr column = source->origin();
    if (!column || source->index() != sources[0]->index() || column->rows() < kSamples * kSamples)
      return false;
    std::vector<uint64_t> rows(kSamples);
    for (uint64_t i = 0; i < kSamples; ++i) rows[i] = column->rows() / kSamples * i + i;
    for (size_t i = 0; Scalar& value : column->valuesAt(rows)) {
      // NaNs have no order.
      keys[i++].push_back(std::holds_alternative<double>(value) ? toString(value, column->type())
                                                                : std::move(value));
    }
  }
  std::map<std::vector<Scalar>, int> counts;
  return !sources.empty() &&
         std::ranges::any_of(keys, [&](const auto& key) { return ++counts[key] == kCommonCount; });
}

}  // namespace

bool suitsArray(const KeyLayout& keys, double groups, double rows) {
  if (!keys.domain() || (isForced(Forced::HashGroups) && *keys.domain() > 1)) return false;
  const auto slots = static_cast<double>(*keys.domain());
  return slots <= std::max(4096.0, 8 * groups) || (groups > kFewGroups && slots <= rows);
}

bool suitsPrivateArrays(PipelineBuilder& kernel, const GroupedRow& input, uint64_t bytes) {
  // They take the room of a cache, which a long pipeline that drops nearly all rows has more use
  // for.
  constexpr uint64_t kBytesThatLeaveCache = 96;
  constexpr uint64_t kManyRows = 1 << 24;
  const bool dropsNearlyAll = kernel.knownRows() >= kManyRows &&
                              256 * input.estimatedRows < static_cast<double>(kernel.knownRows());
  return bytes <= kernel.builder().traits().privateBytes && !isForced(Forced::SharedGroups) &&
         (bytes <= kBytesThatLeaveCache || !dropsNearlyAll);
}

unsigned chooseReplicas(const ProgramBuilder& builder, const GroupedRow& input, double slots) {
  const Target::Traits& traits = builder.traits();
  if (isForced(Forced::Replicas) && slots <= kMaxExclusiveGroups) return traits.replicas;
  // Too few replicas cost far more than too many, so a tiny table trusts no estimate.
  const double rows =
      slots <= 256 ? static_cast<double>(input.row.flow.maxRows) : input.estimatedRows;
  // At some 32 bytes a slot, the replicas may take an eighth of the memory.
  const auto affordable =
      static_cast<double>(builder.options().memoryLimitBytes) / 256 / traits.replicas;
  const bool pays =
      traits.exclusiveReplicas
          ? slots <= std::min(kMaxExclusiveGroups, affordable) &&
                rows >= 2 * slots * traits.replicas
          : std::min(input.estimatedGroups, slots) <= kFewGroups && rows >= 64 * slots;
  return pays && rows >= 16384 ? traits.replicas : 1;
}

std::optional<TeamTable::Size> chooseTeamTable(PipelineBuilder& kernel, const GroupedRow& input,
                                               const GroupTable::Shape& shape) {
  constexpr uint64_t kLeastCacheSlots = 512;
  constexpr double kRowsForEachSlot = 256;
  constexpr double kRowsWorthASample = 1 << 22;
  const Target::Traits& traits = kernel.builder().traits();
  const bool forced = isForced(Forced::TeamTables);
  if (traits.exclusiveReplicas && shape.replicas == traits.replicas && !forced) return std::nullopt;

  // It takes the room of a cache, which a pipeline that drops most rows has more use for.
  const bool isMuchOfTheWork = 16 * input.estimatedRows >= static_cast<double>(kernel.knownRows());
  const auto fits = [&](uint64_t slots, bool isCache) {
    const uint64_t most = TeamTable::mostSlots(kernel, input.row.flow, input.accumulators, isCache);
    return slots <= (isMuchOfTheWork || forced ? most : most / 32);
  };
  if (const uint64_t slots = shape.keys.domain().value_or(0); shape.direct && fits(slots, false)) {
    const bool pays = shape.replicas > 1 ||
                      input.estimatedRows >= kRowsForEachSlot * static_cast<double>(slots) + 16384;
    return pays || forced ? std::optional(TeamTable::Size{slots, false}) : std::nullopt;
  }
  if (input.accumulators.empty()) return std::nullopt;
  if (forced) return fits(16, true) ? std::optional(TeamTable::Size{16, true}) : std::nullopt;
  if (input.estimatedRows < kRowsWorthASample || !isMuchOfTheWork) return std::nullopt;
  if (shape.replicas == 1) {
    if (!fits(kLeastCacheSlots, true) || !hasCommonKey(input.keySources)) return std::nullopt;
    return TeamTable::Size{kLeastCacheSlots, true};
  }
  // With as many slots as the hash table has, no two groups meet in one.
  const uint64_t slots = std::clamp(GroupTable::slotsFor(input.estimatedGroups * 1.1),
                                    2 * kLeastCacheSlots, 4 * kLeastCacheSlots);
  return !shape.direct && fits(slots, true) ? std::optional(TeamTable::Size{slots, true})
                                            : std::nullopt;
}

bool suitsPartitions(ProgramBuilder& builder, const GroupedRow& input) {
  constexpr size_t kMostRowBytes = 64;
  // The table of fewer groups stays in a GPU's cache, and more rows in each make the partitions
  // uneven. Prefetching from a table serves a CPU for much longer.
  const bool prefetches = builder.traits().prefetches;
  const double fewestGroups = prefetches ? 1 << 24 : 1 << 20;
  const double mostRowsPerGroup = prefetches ? 2 : 16;
  const bool forced = isForced(Forced::Partitions);
  if (!forced && (input.estimatedGroups < fewestGroups ||
                  input.estimatedRows > mostRowsPerGroup * input.estimatedGroups)) {
    return false;
  }
  const size_t rowBytes = GroupPartitions::rowBytes(builder, input);
  const double bytes = input.estimatedRows * static_cast<double>(rowBytes);
  return rowBytes > 0 &&
         (forced || (rowBytes <= kMostRowBytes &&
                     bytes <= static_cast<double>(builder.options().memoryLimitBytes) / 12));
}

}  // namespace kiln
