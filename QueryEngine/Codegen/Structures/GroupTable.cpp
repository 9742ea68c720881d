#include "QueryEngine/Codegen/Structures/GroupTable.h"

#include <algorithm>
#include <bit>

#include "QueryEngine/Codegen/SqlValues/Bounded.h"
#include "Shared/Text.h"

namespace kiln {
namespace {

/// Runs of occupied slots reach this length when a large table is about 70% full.
constexpr int kMaxProbes = 128;
constexpr uint64_t kMinHashSlots = 256;
constexpr uint64_t kGrowth = 8;
constexpr double kGroupsThatSeldomMeet = 1 << 22;
/// Replicas that workers share stop helping beyond this many slots in all.
constexpr uint64_t kSharedReplicaSlots = uint64_t{1} << 19;

constexpr uint64_t kMaxHashSlots = uint64_t{1} << 40;

/// How many of its replicas a table uses when each has `slots`.
uint64_t replicasInUse(unsigned replicas, bool exclusive, uint64_t slots, uint64_t affordable) {
  if (exclusive) return replicas;
  const uint64_t inAll = std::min(kSharedReplicaSlots, affordable);
  return std::bit_floor(std::clamp<uint64_t>(inAll / slots, 1, replicas));
}

Layout::Order orderOf(const GroupTable::Shape& shape) {
  return shape.list && shape.list->inColumns ? Layout::Order::Columns : Layout::Order::Records;
}

}  // namespace

uint64_t GroupTable::slotsFor(double groups) {
  return std::bit_ceil(std::max(kMinHashSlots, static_cast<uint64_t>(std::min(groups, 1e15) * 2)));
}

GroupTable::GroupTable(PipelineBuilder& kernel, Shape shape, const Row& row,
                       const KeptColumns& payload)
    : shape_(std::move(shape)),
      exclusive_(kernel.builder().traits().exclusiveReplicas &&
                 shape_.replicas == kernel.builder().traits().replicas),
      payloadColumns_(payload),
      layout_(std::make_shared<Layout>(kernel.builder(), orderOf(shape_))),
      keys_(shape_.keys),
      replicaSlots_(kernel.builder().addSlot()),
      replicaMask_(kernel.builder().addSlot()),
      totalSlots_(kernel.builder().addSlot()),
      shift_(kernel.builder().addSlot()) {
  while (!shape_.direct && words_.size() < keys_.count())
    words_.push_back(layout_->addArray(keys_.type()));
  using Sharing = GroupStates::Sharing;
  const Sharing shared =
      kernel.builder().traits().branchesFreely ? Sharing::MayLock : Sharing::Atomics;
  states_ = GroupStates(*layout_, shape_.accumulators, exclusive_ ? Sharing::None : shared,
                        shape_.list ? !shape_.list->inColumns : shape_.direct || shape_.mostlyFound,
                        shape_.direct && payload.copied.empty() && payload.deferred.empty());
  payload_ = RowLayout(*layout_, row, payload);
  layout_->seal(expectedSlots());
  for (const auto& array : layout_->arrays()) kernel.writablePointer(array->address);

  if (shape_.direct) {
    sizeArray(kernel);
  } else {
    sizeHashTable(kernel);
  }
  kernel.pipeline().start.emplace_back([layout = layout_, each = replicaSlots_, mask = replicaMask_,
                                        total = totalSlots_, replicas = shape_.replicas,
                                        exclusive = exclusive_, list = shape_.list](Frame& frame) {
    const uint64_t affordable = frame.device().memoryUse().limit / 16 / layout->rowBytes();
    const uint64_t used = replicasInUse(replicas, exclusive, frame[each], affordable);
    frame[mask] = std::bit_ceil(used) - 1;
    frame[total] = used * frame[each] + (list ? frame[list->room] : 0);
    layout->allocate(frame, frame[total]);
    layout->clear(frame, used * frame[each]);
  });
}

double GroupTable::expectedSlots() const {
  return shape_.direct ? static_cast<double>(shape_.keys.domain().value_or(0))
                       : 2 * shape_.estimatedGroups;
}

void GroupTable::sizeArray(PipelineBuilder& kernel) {
  constexpr size_t kGapBytes = 128;  // Keeps replicas off each other's cache lines.
  const uint64_t gap = shape_.replicas > 1 ? kGapBytes / layout_->rowBytes() + 1 : 0;
  kernel.builder().program().slots[replicaSlots_.index] = shape_.keys.domain().value_or(0) + gap;
}

void GroupTable::sizeHashTable(PipelineBuilder& kernel) {
  crowded_ = kernel.addCounter();
  const uint64_t enough = slotsFor(static_cast<double>(shape_.maxGroups));

  Pipeline& pipeline = kernel.pipeline();
  pipeline.start.emplace_back([slots = replicaSlots_, shift = shift_, enough, list = shape_.list,
                               estimate = shape_.estimatedGroups * 1.1, expands = shape_.expands,
                               source = pipeline.rows,
                               rowBytes = layout_->rowBytes()](Frame& frame) {
    double groups = list ? static_cast<double>(frame[list->hashedGroups]) : estimate;
    if (!expands) groups = std::min(groups, static_cast<double>(frame[source]));
    const uint64_t expected = std::min(enough, slotsFor(groups));
    // An estimate alone never takes most of the memory.
    const uint64_t affordable = std::bit_floor(frame.device().memoryUse().limit / 4 / rowBytes);
    if (frame[slots] == 0) frame[slots] = std::max(kMinHashSlots, std::min(expected, affordable));
    frame[shift] = 64 - std::countr_zero(frame[slots]);
  });
  pipeline.finish.emplace_back(
      [slots = replicaSlots_, crowded = crowded_, enough](Frame& frame, Counters counters) {
        if (counters[crowded] == 0) return true;
        const uint64_t now = frame[slots];
        const uint64_t growth = now * kGrowth <= (uint64_t{1} << 26) ? kGrowth : 2;
        frame[slots] = std::max(now * 2, std::min(now * growth, enough));
        return false;
      });
}

std::string GroupTable::kind() const {
  if (shape_.keys.parts().empty()) return "one record";
  const std::string table = shape_.direct
                                ? concat("an array of ", shape_.keys.domain().value_or(0), " slots")
                                : "a hash table";
  return shape_.replicas > 1 ? table + ", replicated" : table;
}

Value GroupTable::replicaStart(PipelineBuilder& kernel) const {
  if (shape_.replicas == 1) return kernel.emitter().constant(kI64, 0);
  const Value mask = kernel.argument(replicaMask_, kI32);
  const Value slots = kernel.argument(replicaSlots_);
  Value start;
  kernel.emitter().at(kernel.emitter().entry(), [&] {
    start = (kernel.worker().replicaNumber() & mask).toUnsigned(kI64) * slots;
  });
  return start;
}

Value GroupTable::slotInArray(PipelineBuilder& kernel, const Key& key) const {
  return replicaStart(kernel) + shape_.keys.pack(kernel, key).toUnsigned(kI64);
}

GroupTable::Found GroupTable::find(PipelineBuilder& kernel, const Key& key) const {
  if (!shape_.direct) return find(kernel, keys_.encode(kernel, key));
  // All rows of a group store the same payload, so it does not matter which comes last.
  const Value slot = slotInArray(kernel, key);
  storeCells(kernel, payload_.encode(kernel), slot);
  return {.slot = slot};
}

GroupTable::Found GroupTable::find(PipelineBuilder& kernel, const KeyWords::Words& words) const {
  return probe(kernel, words, keys_.hash(words));
}

Value GroupTable::list(PipelineBuilder& kernel, const Value& number, const KeyWords::Words& words,
                       const std::vector<Value>& values) const {
  std::vector<Cell> cells = states_.startWith(kernel, values);
  for (size_t i = 0; i < words.size(); ++i) cells.push_back({words_[i], words[i]});
  for (Cell& cell : payload_.encode(kernel)) cells.push_back(std::move(cell));
  const Value slot = kernel.argument(replicaSlots_) + number;
  (orderOf(shape_) == Layout::Order::Columns ? storeCells : storeRecord)(kernel, cells, slot);
  return slot;
}

void GroupTable::prefetch(PipelineBuilder& kernel, const Key& key) const {
  prefetchHome(kernel, keys_.hash(keys_.encode(kernel, key)));
}

void GroupTable::prefetchHome(PipelineBuilder& kernel, const Value& hash) const {
  const Value slot = replicaStart(kernel) + shiftRightUnsigned(hash, kernel.argument(shift_));
  // The next is often searched too, and costs little on the same page.
  for (const int step : {0, 1}) words_[0]->prefetchRecord(kernel, slot + step);
}

void GroupTable::add(PipelineBuilder& kernel, const Key& key, const std::vector<Value>& values,
                     double rows) const {
  constexpr size_t kMostSlotBytes = 512;
  const double bytes = expectedSlots() * static_cast<double>(layout_->rowBytes());
  if (layout_->rowBytes() > kMostSlotBytes || !kernel.gainsByPrefetching(bytes, rows)) {
    return accumulate(kernel, find(kernel, key).slot, values);
  }
  if (shape_.direct) {
    const Value slot = slotInArray(kernel, key);
    return kernel.later(
        slot, [&](const Value& each) { states_.any()->prefetchRecord(kernel, each); },
        [&] {
          storeCells(kernel, payload_.encode(kernel), slot);
          accumulate(kernel, slot, values);
        });
  }
  const KeyWords::Words words = keys_.encode(kernel, key);
  const Value hash = keys_.hash(words);
  kernel.later(
      hash, [&](const Value& each) { prefetchHome(kernel, each); },
      [&] { accumulate(kernel, probe(kernel, words, hash).slot, values); });
}

GroupTable::Found GroupTable::probe(PipelineBuilder& kernel, const KeyWords::Words& words,
                                    const Value& hash) const {
  Emitter& emit = kernel.emitter();
  const Value home = shiftRightUnsigned(hash, kernel.argument(shift_));
  const Value start = replicaStart(kernel);
  const Variable slot = emit.variable(kI64);
  const Variable isNew = emit.variable(emit.boolean(false));
  const auto forEachSlot = [&](FunctionRef<void()> visit) {
    emit.forRange(
        emit.constant(kI32, 0), kMaxProbes, 1,
        [&](const Value& step) {
          slot.set(start + ((home + step.toUnsigned(kI64)) & (kernel.argument(replicaSlots_) - 1)));
          visit();
        },
        Unroll::Never);
  };

  // A GPU's lanes come together again after a loop only if it has no atomic operations.
  const Variable seen = emit.variable(emit.constant(keys_.type(), 0));
  if (shape_.mostlyFound) {
    emit.block([&](Label done) {
      forEachSlot([&] {
        seen.set(words_[0]->load(kernel, slot.get()));
        emit.jumpIf((seen.get() == words[0]) | (seen.get() == 0), done);
      });
    });
  }
  emit.block([&](Label found) {
    if (shape_.mostlyFound) emit.jumpIf(seen.get() == words[0], found);
    emit.block([&](Label claimed) {
      forEachSlot([&] {
        emit.block([&](Label taken) {
          isNew.set(claim(kernel, slot.get(), words, taken));
          emit.jump(claimed);
        });
      });
      atomicStore(kernel.counterAddress(crowded_), emit.constant(kI64, 1), Ordering::Relaxed,
                  kernel.atomicScope());
      // The row goes on with another's group, since the table will be thrown away.
      kernel.stopWith(ControlBlock::kSinkFull);
    });
    emit.ifThen(isNew.test(), [&] { storeCells(kernel, payload_.encode(kernel), slot.get()); });
  });
  return {slot.get(), isNew.test()};
}

// Each word is set once, by whoever comes first with all the words before it. So a cache that has a
// word is right, and a slot that one worker has begun may be completed by another.
Bool GroupTable::claim(PipelineBuilder& kernel, const Value& slot, const KeyWords::Words& words,
                       Label taken) const {
  Emitter& emit = kernel.emitter();
  const std::string_view scope = kernel.atomicScope();
  Bool wasEmpty = emit.boolean(false);
  for (size_t i = 0; i < words.size(); ++i) {
    const Value address = words_[i]->element(kernel, slot);
    // The bytes of a string that this kernel made must be seen with their address.
    const bool publishes = keys_.isAddress(i) && kernel.heap() && !exclusive_;
    const Variable seen = emit.variable(emit.constant(keys_.type(), 0));
    emit.ifThen(!wasEmpty, [&] {
      if (!publishes) seen.set(emit.load(keys_.type(), address));
      if (exclusive_ || (!publishes && shape_.estimatedGroups >= kGroupsThatSeldomMeet)) return;
      // A cache may hold an old 0, for which many workers would try to write.
      emit.ifThen(seen.get() == 0, [&] {
        seen.set(atomicLoad(keys_.type(), address,
                            publishes ? Ordering::Acquire : Ordering::Relaxed, scope));
      });
    });
    emit.ifThen(seen.get() == 0, [&] {
      if (exclusive_) return emit.store(address, words[i]);
      seen.set(atomicCompareExchange(address, seen.get(), words[i],
                                     publishes ? Ordering::Both : Ordering::Relaxed, scope));
    });
    wasEmpty = seen.get() == 0;
    emit.ifThenElse(
        wasEmpty,
        [&] {
          if (keys_.isAddress(i)) kernel.keepStrings();
        },
        [&] { keys_.requireSame(kernel, words, i, seen.get(), taken); });
  }
  return wasEmpty;
}

SqlValue GroupTable::slotOf(PipelineBuilder& kernel, const Key& key) const {
  Emitter& emit = kernel.emitter();
  const KeyWords::Words words = keys_.encode(kernel, key);
  const Variable slot =
      emit.variable(shiftRightUnsigned(keys_.hash(words), kernel.argument(shift_)));
  emit.loop([&](Label found) {
    emit.jumpIf(words_[0]->load(kernel, slot.get()) == 0, found);
    emit.block([&](Label otherKey) {
      for (size_t i = 0; i < words.size(); ++i)
        keys_.requireSame(kernel, words, i, words_[i]->load(kernel, slot.get()), otherKey);
      emit.jump(found);
    });
    slot.set((slot.get() + 1) & (kernel.argument(replicaSlots_) - 1));
  });
  return numbered(slot.get());
}

SqlValue GroupTable::numbered(const Value& slot) const {
  const uint64_t most =
      std::min(slotsFor(static_cast<double>(shape_.maxGroups)) * kGrowth, kMaxHashSlots);
  const Range range{0, most - 1};
  return Bounded(slot, {0, INT64_MAX}).within(range).typed(TypeId::Int64);
}

RowSet GroupTable::slots() const {
  RowSet slots{.name = "groups", .rows = totalSlots_, .maxRows = 1};
  // Positions, not groups: only an array's can be bounded.
  const bool keyless = shape_.keys.parts().empty();
  if (keyless && shape_.replicas == 1) return slots;
  slots.maxRows =
      shape_.direct ? (shape_.keys.domain().value_or(0) + 256) * shape_.replicas : kMaxHashSlots;
  if (keyless) return slots;

  const Array marker = shape_.direct ? states_.marker() : *words_[0];
  slots.present = [marker](PipelineBuilder& kernel) {
    return RowTest{
        .inputs = {marker.testInput(kernel)},
        .lanewise = marker.type.bits <= 64,
        .passes = [](std::span<const Value> stored, const Bool&) { return stored[0] != 0; }};
  };
  return slots;
}

GroupTable::Group GroupTable::groupAt(PipelineBuilder& kernel, const Lazy& slot) const {
  const Value index = slot->read(kernel).bits.toUnsigned(kI64);
  Group group{.payload = payload_.rowAt(slot)};
  if (!shape_.direct) {
    KeyWords::Words words;
    for (const ArrayPtr& array : words_) words.push_back(array->load(kernel, index));
    group.key = keys_.decode(kernel, words);
  } else if (shape_.replicas > 1) {
    group.key =
        shape_.keys.unpack(kernel, remainderUnsigned(index, kernel.argument(replicaSlots_)));
  } else {
    group.key = shape_.keys.unpack(kernel, index);
  }
  group.states = states_.load(kernel, index);
  return group;
}

}  // namespace kiln
