#include "QueryEngine/Codegen/Operators/Aggregates/GroupOrder.h"

#include <algorithm>
#include "QueryEngine/Codegen/SqlValues/Evaluate.h"
#include "Shared/Forced.h"

namespace kiln {
namespace {

constexpr double kFewGroups = 16384;

// The columns of a collected row.
constexpr ColumnId kCollectedValue = 0;
constexpr ColumnId kFirstKeyPart = 1;

/// Whether the key of `row` sorts before `key`, with NULLs last.
Bool precedes(PipelineBuilder& kernel, const Row& row, const Key& key) {
  Emitter& emit = kernel.emitter();
  const Variable less = emit.variable(emit.boolean(false));
  emit.block([&](Label decided) {
    for (ColumnId i = 0; i < key.size(); ++i) {
      const SqlValue part = row[kFirstKeyPart + i]->read(kernel);
      less.set((!part.isNull) & key[i].isNull);
      emit.jumpIf(part.isNull ^ key[i].isNull, decided);
      emit.ifThen(!part.isNull, [&] {
        less.set(lessValues(kernel, part.assumeNotNull(), key[i].assumeNotNull()));
        if (i + 1 == key.size()) return;
        emit.jumpIf(!equalValues(kernel, part.assumeNotNull(), key[i].assumeNotNull()), decided);
      });
    }
  });
  return less.test();
}

}  // namespace

Key GroupOrder::shortened(PipelineBuilder& kernel, const Key& group) const {
  const std::optional<uint64_t>& domain = groups_.domain();
  if (!domain) return numbers_ ? Key{numbers_->slotOf(kernel, group)} : group;
  if (*domain == 1) return {};
  return {SqlValue::integer(TypeId::Int128, groups_.pack(kernel, group).toUnsigned(kI128),
                            {0, *domain - 1})};
}

void GroupOrder::collect(PipelineBuilder& kernel, const Flow& flow, const Key& group,
                         const Lazy& value, const std::vector<SortKey>& order, double estimatedRows,
                         double estimatedGroups) {
  groups_ = KeyLayout(group);
  Key sorted;
  builder_ = &kernel.builder();
  const bool areMany = estimatedGroups > kFewGroups || isForced(Forced::HashGroups);
  const std::optional<uint64_t>& domain = groups_.domain();
  if (!domain && (areMany || std::ranges::any_of(groups_.parts(), &Facts::isPlainString))) {
    const GroupTable::Shape shape{
        .keys = groups_, .estimatedGroups = estimatedGroups, .maxGroups = flow.maxRows};
    numbers_ = std::make_shared<GroupTable>(kernel, shape, Row(), KeptColumns());
    sorted = {numbers_->numbered(numbers_->find(kernel, group).slot)};
    numberCount_ = numbers_->slots().rows;
  } else {
    if (areMany && domain && *domain > 1 && static_cast<double>(*domain) <= 2 * estimatedRows)
      numberCount_ = builder_->addSlot(*domain);
    sorted = shortened(kernel, group);
  }
  Row row;
  row.flow = flow;
  row.bind(kCollectedValue, value);
  KeptColumns kept{.deferred = {kCollectedValue}};
  std::vector<SortKey> keys;
  for (const SqlValue& part : sorted) {
    kept.copied.push_back(kFirstKeyPart + keys.size());
    row.bind(kept.copied.back(), LazyValue::of(part));
    keys.push_back({part});
  }
  keys.insert(keys.end(), order.begin(), order.end());
  pending_ = collectForSort(kernel, row, kept, keys, estimatedRows);
}

void GroupOrder::sort() {
  rows_ = pending_(std::nullopt);
  if (!numberCount_) return;
  const auto layout = std::make_shared<Layout>(*builder_, Layout::Order::Columns);
  starts_ = layout->addArray(kI64);
  layout->seal();
  scanRowSet(*builder_, rows_, [&](PipelineBuilder& kernel, const Row& row) {
    kernel.describe("note where each group starts");
    kernel.pipeline().start.emplace_back([layout, count = *numberCount_](Frame& frame) {
      layout->allocateZeroed(frame, frame[count]);
    });
    const Value position = row.flow.position->read(kernel).bits.toUnsigned(kI64);
    const Row before =
        rows_.rowAt(kernel, LazyValue::rowNumber(maximum(position - 1, 0), rows_.maxRows));
    const Value number = row[kFirstKeyPart]->read(kernel).bits.toUnsigned(kI64);
    kernel.emitter().ifThen(number != before[kFirstKeyPart]->read(kernel).bits.toUnsigned(kI64),
                            [&] { starts_->store(kernel, number, position); });
  });
}

Value GroupOrder::startOf(PipelineBuilder& kernel, const Key& group) const {
  Emitter& emit = kernel.emitter();
  const Key key = shortened(kernel, group);
  if (key.empty()) return emit.constant(kI64, 0);
  if (starts_) return starts_->load(kernel, key[0].bits.toUnsigned(kI64));
  const Variable low = emit.variable(emit.constant(kI64, 0));
  const Variable high = emit.variable(kernel.argument(rows_.rows));
  emit.whileLoop([&] { return low.get() < high.get(); },
                 [&] {
                   const Value middle = (low.get() + high.get()) >> 1;
                   const Row row = rows_.rowAt(kernel, LazyValue::rowNumber(middle, rows_.maxRows));
                   const Bool before = precedes(kernel, row, key);
                   low.set(select(before, middle + 1, low.get()));
                   high.set(select(before, high.get(), middle));
                 });
  return low.get();
}

SqlValue GroupOrder::valueAt(PipelineBuilder& kernel, const Value& position) const {
  const Row row = rows_.rowAt(kernel, LazyValue::rowNumber(position, rows_.maxRows));
  return row[kCollectedValue]->read(kernel);
}

}  // namespace kiln
