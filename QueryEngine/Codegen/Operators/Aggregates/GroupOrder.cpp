#include "QueryEngine/Codegen/Operators/Aggregates/GroupOrder.h"

#include "QueryEngine/Codegen/SqlValues/Evaluate.h"

namespace kiln {
namespace {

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
  if (!domain) return group;
  if (*domain == 1) return {};
  return {SqlValue::integer(TypeId::Int128, groups_.pack(kernel, group).toUnsigned(kI128),
                            {0, *domain - 1})};
}

void GroupOrder::collect(PipelineBuilder& kernel, const Flow& flow, const Key& group,
                         const Lazy& value, const std::vector<SortKey>& order,
                         double estimatedRows) {
  groups_ = KeyLayout(group);
  Row row;
  row.flow = flow;
  row.bind(kCollectedValue, value);
  KeptColumns kept{.deferred = {kCollectedValue}};
  std::vector<SortKey> keys;
  for (const SqlValue& part : shortened(kernel, group)) {
    kept.copied.push_back(kFirstKeyPart + keys.size());
    row.bind(kept.copied.back(), LazyValue::of(part));
    keys.push_back({part});
  }
  keys.insert(keys.end(), order.begin(), order.end());
  pending_ = collectForSort(kernel, row, kept, keys, estimatedRows);
}

Value GroupOrder::startOf(PipelineBuilder& kernel, const Key& group) const {
  Emitter& emit = kernel.emitter();
  const Key key = shortened(kernel, group);
  if (key.empty()) return emit.constant(kI64, 0);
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
