#include "QueryEngine/Codegen/Structures/TeamTable.h"

#include <algorithm>

namespace kiln {
namespace {

constexpr int kPlaneBytes = 4;
constexpr int kTagBytes = 8;
constexpr int kArrayAlignment = 16;

std::vector<IrType> teamTypes(PipelineBuilder& kernel, const Flow& flow,
                              const std::vector<Accumulator>& accumulators) {
  return typesFor(accumulators,
                  flow.expands ? flow.maxRows
                               : std::min(flow.maxRows, kernel.builder().traits().maxRowsPerTeam));
}

}  // namespace

uint64_t TeamTable::mostSlots(PipelineBuilder& kernel, const Flow& flow,
                              const std::vector<Accumulator>& accumulators, bool isCache) {
  size_t bytes = kernel.worker().mostTeamBytes();
  size_t slotBytes = isCache ? kTagBytes : 0;
  for (const IrType type : teamTypes(kernel, flow, accumulators)) slotBytes += type.bytes();
  const auto retries = [](const Accumulator& each) { return each.holdsDoubles() || each.user; };
  // Those are added by trying again and again, which only a small team can afford.
  if (std::ranges::any_of(accumulators, retries)) bytes /= 8;
  const auto cannotLeave = [](const Accumulator& each) {
    return each.staysInTable() || each.needsLock();
  };
  if (slotBytes == 0 || std::ranges::any_of(accumulators, cannotLeave)) return 0;
  constexpr int kSlotMultiple = kArrayAlignment / kPlaneBytes;
  return bytes / slotBytes / kSlotMultiple * kSlotMultiple;
}

TeamTable::TeamTable(PipelineBuilder& kernel, const Flow& flow, const GroupTablePtr& table,
                     Size size)
    : kernel_(&kernel),
      table_(table),
      size_(size),
      types_(teamTypes(kernel, flow, table->shape().accumulators)) {
  if (size.isCache) tags_ = addArray(kTagBytes);
  for (size_t i = 0; i < types_.size(); ++i) {
    const bool isSum = table->shape().accumulators[i].kind == Accumulator::Kind::Sum;
    const int each = isSum ? kPlaneBytes : types_[i].bytes();
    std::vector<size_t>& arrays = arrays_.emplace_back();
    for (int byte = 0; byte < types_[i].bytes(); byte += each) arrays.push_back(addArray(each));
  }
  memory_ = kernel.worker().teamMemory(bytes_);
}

size_t TeamTable::addArray(int elementBytes) {
  const size_t bytes = (size_.slots * elementBytes + kArrayAlignment - 1) & -kArrayAlignment;
  return std::exchange(bytes_, bytes_ + bytes);
}

Value TeamTable::element(size_t array, int elementBytes, const Value& index) const {
  return memory_ + (index * elementBytes + array);
}

void TeamTable::accumulate(PipelineBuilder& kernel, const Flow& flow, const GroupTablePtr& table,
                           Size size, const Value& slot, const std::vector<Value>& values) {
  Emitter& emit = kernel.emitter();
  const TeamTable team(kernel, flow, table, size);
  kernel.afterLoop([team] { team.flush(); });
  if (!size.isCache) return team.fold(slot.to(kI32), values);

  const Value tag = slot + 1;
  const auto owns = [&](const Value& index) {
    const Value address = team.element(team.tags_, kTagBytes, index);
    const Variable owner =
        emit.variable(atomicLoad(kI64, address, Ordering::Relaxed, kernel.atomicScope()));
    emit.ifRarely(owner.get() == 0, [&] {
      const Value before =
          atomicCompareExchange(address, owner.get(), tag, Ordering::Relaxed, kernel.atomicScope());
      owner.set(select(before == 0, tag, before));
    });
    return owner.get() == tag;
  };
  // With one choice, a rare group would often take the place of the commonest.
  const Variable index = emit.variable(slot.to(kI32) & (size.slots - 1));
  const Variable isCached = emit.variable(owns(index.get()));
  emit.ifThen(!isCached.test(), [&] {
    index.set(index.get() ^ (size.slots / 2));
    isCached.set(owns(index.get()));
  });
  emit.ifThenElse(
      isCached.test(), [&] { team.fold(index.get(), values); },
      [&] { table->accumulate(kernel, slot, values); });
}

void TeamTable::fold(const Value& index, const std::vector<Value>& values) const {
  for (size_t i = 0; i < values.size(); ++i) {
    const Accumulator& accumulator = table_->shape().accumulators[i];
    const Value value = accumulator.convert(values[i], types_[i]);
    if (accumulator.kind != Accumulator::Kind::Sum) {
      accumulator.updateShared(*kernel_, element(arrays_[i][0], types_[i].bytes(), index), value);
      continue;
    }
    std::vector<Value> planes;
    for (const size_t array : arrays_[i]) planes.push_back(element(array, kPlaneBytes, index));
    addByWords(*kernel_, planes, value);
  }
}

std::vector<Value> TeamTable::load(const Value& index) const {
  Emitter& emit = kernel_->emitter();
  std::vector<Value> states;
  for (size_t i = 0; i < types_.size(); ++i) {
    const IrType part = IrType::integer(types_[i].bits / static_cast<int>(arrays_[i].size()));
    Value& state = states.emplace_back(emit.constant(types_[i], 0));
    for (int shift = 0; const size_t array : arrays_[i]) {
      state = state |
              (emit.load(part, element(array, part.bytes(), index)).toUnsigned(types_[i]) << shift);
      shift += part.bits;
    }
  }
  return states;
}

void TeamTable::flush() const {
  Emitter& emit = kernel_->emitter();
  kernel_->worker().forEachInTeam(emit.constant(kI32, size_.slots), [&](const Value& index) {
    const std::vector<Value> states = load(index);
    if (size_.isCache) {
      const Value tag = emit.load(kI64, element(tags_, kTagBytes, index));
      return emit.ifThen(tag != 0, [&] { table_->accumulate(*kernel_, tag - 1, states); });
    }
    const auto& accumulators = table_->shape().accumulators;
    const auto marker = std::ranges::find_if(accumulators, &Accumulator::marksGroups);
    emit.ifThen(states.at(marker - accumulators.begin()) != 0,
                [&] { table_->accumulate(*kernel_, index.toUnsigned(kI64), states); });
  });
}

}  // namespace kiln
