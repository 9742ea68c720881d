#include <algorithm>

#include "QueryEngine/Codegen/Operators/Operators.h"
#include "QueryEngine/Codegen/Operators/RowTests.h"
#include "QueryEngine/Codegen/Operators/Zones.h"
#include "Shared/Text.h"

namespace kiln {

void produceScan(Query& query, const Node& node, std::span<const ExprPtr> conditions,
                 double estimatedRows, RowCost cost, Consumer consume) {
  const RowSet set = rowSetOf(query, node);
  PipelineBuilder kernel(query.builder(), "scan " + set.name, set.rows);

  std::vector<RowTest> tests;
  Prefilter prefilter = makePrefilter(kernel, set, conditions);
  if (prefilter.test) tests.push_back(std::move(*prefilter.test));
  if (!prefilter.absorbed.empty()) {
    kernel.describe(concat("select ", join(prefilter.absorbed, " AND ", [&](const ExprPtr& each) {
                             return query.text(*each);
                           })));
  }

  const auto* scan = node.as<Scan>();
  if (scan != nullptr && !(tests.empty() && prefilter.remaining.empty())) {
    skipZones(query.table(*scan), *scan, conditions, kernel.pipeline());
  }

  for (const KeyFilter& filter : keyFiltersOf(node)) {
    const KeySet* keys = query.keySet(filter);
    const StoredPtr column = set.stored ? set.stored(filter.column) : nullptr;
    if (keys == nullptr || !column) continue;
    const std::vector<RowTest> own = keys->tests(kernel, *column, set.maxRows);
    if (own.empty()) continue;
    tests.insert(tests.end(), own.begin(), own.end());
    if (scan != nullptr)
      skipZones(query.table(*scan), *scan, filter.column, *keys, kernel.pipeline());
    kernel.describe(concat("select ", query.name(filter.column), " by the ",
                           keys->isExact() ? "bitmap" : "Bloom filter", " of join ", filter.join));
  }

  // Below this share of survivors, packing them costs less than leaving lanes idle.
  constexpr double kDenseShare = 0.35;
  // Plain text is read best by neighbouring lanes from neighbouring rows.
  const auto isPlainText = [&](const auto& each) {
    return set.stored(each.column)->facts.isPlainString();
  };
  const bool dense = cost == RowCost::Light && scan != nullptr &&
                     std::ranges::none_of(scan->columns, isPlainText) &&
                     estimatedRows >= kDenseShare * static_cast<double>(set.maxRows);
  scanRowSet(kernel, set, std::move(tests), dense, [&](PipelineBuilder& /*same*/, const Row& row) {
    consumeIf(query, kernel, row, prefilter.remaining, consume);
  });
}

}  // namespace kiln
