#include "QueryEngine/Codegen/Structures/GroupTable.h"

#include <algorithm>
#include <bit>

#include "QueryEngine/Codegen/SqlValues/Bounded.h"
#include "Shared/Text.h"

// A slot's tag is its packed key plus 1. Keys that do not pack are stored beside the tag, which is
// then kBusy while they are written, and afterwards their hash with kReadyBit set.

namespace kiln {
namespace {

constexpr int kBusy = 1;
constexpr int kReadyBit = 2;
/// Runs of occupied slots reach this length when a large table is about 70% full.
constexpr int kMaxProbes = 128;
constexpr uint64_t kMinHashSlots = 256;
constexpr uint64_t kGrowth = 8;
/// Replicas that workers share stop helping beyond this many slots in all.
constexpr uint64_t kSharedReplicaSlots = uint64_t{1} << 19;

constexpr uint64_t kMaxHashSlots = uint64_t{1} << 40;

/// How many of its replicas a table uses when each has `slots`.
uint64_t replicasInUse(unsigned replicas, bool exclusive, uint64_t slots, uint64_t affordable) {
  if (exclusive) return replicas;
  const uint64_t inAll = std::min(kSharedReplicaSlots, affordable);
  return std::bit_floor(std::clamp<uint64_t>(inAll / slots, 1, replicas));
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
      layout_(std::make_shared<Layout>(kernel.builder(), Layout::Order::Records)),
      replicaSlots_(kernel.builder().addSlot()),
      replicaMask_(kernel.builder().addSlot()),
      totalSlots_(kernel.builder().addSlot()),
      shift_(kernel.builder().addSlot()) {
  if (!shape_.direct) tags_ = layout_->addArray(shape_.keys.packedType());
  if (!shape_.keys.domain()) {
    for (const Facts& facts : shape_.keys.parts()) keyParts_.push_back(layout_->add(facts));
  }
  using Sharing = GroupStates::Sharing;
  const Sharing shared =
      kernel.builder().traits().branchesFreely ? Sharing::MayLock : Sharing::Atomics;
  states_ = GroupStates(*layout_, shape_.accumulators, exclusive_ ? Sharing::None : shared,
                        !shape_.direct);
  payload_ = RowLayout(*layout_, row, payload);
  layout_->seal(expectedSlots());
  kernel.writablePointer((tags_ ? tags_ : states_.any())->address);

  if (shape_.direct) {
    sizeArray(kernel);
  } else {
    sizeHashTable(kernel);
  }
  kernel.pipeline().start.emplace_back([layout = layout_, each = replicaSlots_, mask = replicaMask_,
                                        total = totalSlots_, replicas = shape_.replicas,
                                        exclusive = exclusive_](Frame& frame) {
    const uint64_t affordable = frame.device().memoryUse().limit / 16 / layout->rowBytes();
    const uint64_t used = replicasInUse(replicas, exclusive, frame[each], affordable);
    frame[mask] = std::bit_ceil(used) - 1;
    frame[total] = used * frame[each];
    layout->allocateZeroed(frame, frame[total]);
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
  const uint64_t expected = std::min(enough, slotsFor(shape_.estimatedGroups * 1.1));

  Pipeline& pipeline = kernel.pipeline();
  pipeline.start.emplace_back([slots = replicaSlots_, shift = shift_, expected,
                               rowBytes = layout_->rowBytes()](Frame& frame) {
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
  const Value replica = kernel.worker().replicaNumber() & kernel.argument(replicaMask_, kI32);
  return replica.toUnsigned(kI64) * kernel.argument(replicaSlots_);
}

Value GroupTable::homeOf(PipelineBuilder& kernel, const Key& key) const {
  if (!shape_.direct) return shape_.keys.hash(kernel, key);
  return replicaStart(kernel) + shape_.keys.pack(kernel, key).toUnsigned(kI64);
}

GroupTable::Found GroupTable::find(PipelineBuilder& kernel, const Key& key,
                                   const Value& home) const {
  if (!shape_.direct) {
    const Value packed = keyParts_.empty() ? shape_.keys.pack(kernel, key) : Value();
    const auto hash = [&] {
      return packed.exists() ? mixBits(packed.toUnsigned(kI64)) : shape_.keys.hash(kernel, key);
    };
    const Found found = probe(kernel, key, packed, home.exists() ? home : hash());
    kernel.emitter().ifThen(found.isNew,
                            [&] { storeCells(kernel, payload_.encode(kernel), found.slot); });
    return found;
  }
  // All rows of a group store the same payload, so it does not matter which comes last.
  const Value slot = home.exists() ? home : homeOf(kernel, key);
  storeCells(kernel, payload_.encode(kernel), slot);
  return {.slot = slot};
}

void GroupTable::prefetch(PipelineBuilder& kernel, const Value& home) const {
  if (shape_.direct) return states_.any()->prefetchRecord(kernel, home);
  const Value slot = replicaStart(kernel) + shiftRightUnsigned(home, kernel.argument(shift_));
  // The next is often searched too, and costs little on the same page.
  for (const int step : {0, 1}) tags_->prefetchRecord(kernel, slot + step);
}

void GroupTable::add(PipelineBuilder& kernel, const Key& key, const std::vector<Value>& values,
                     double rows) const {
  constexpr size_t kMostSlotBytes = 512;
  const double bytes = expectedSlots() * static_cast<double>(layout_->rowBytes());
  if (layout_->rowBytes() > kMostSlotBytes || !kernel.gainsByPrefetching(bytes, rows)) {
    return accumulate(kernel, find(kernel, key).slot, values);
  }
  const Value home = homeOf(kernel, key);
  kernel.later(
      home, [&](const Value& each) { prefetch(kernel, each); },
      [&] { accumulate(kernel, find(kernel, key, home).slot, values); });
}

GroupTable::Found GroupTable::probe(PipelineBuilder& kernel, const Key& key, const Value& packed,
                                    const Value& hash) const {
  Emitter& emit = kernel.emitter();
  const Value home = shiftRightUnsigned(hash, kernel.argument(shift_));
  const Value start = replicaStart(kernel);
  const Variable slot = emit.variable(kI64);
  const Variable isNew = emit.variable(kI1);

  emit.block([&](Label found) {
    emit.forRange(
        emit.constant(kI32, 0), kMaxProbes, 1,
        [&](const Value& step) {
          slot.set(start + ((home + step.toUnsigned(kI64)) & (kernel.argument(replicaSlots_) - 1)));
          if (packed.exists()) {
            tryPacked(kernel, slot.get(), packed + 1, isNew, found);
          } else {
            tryWide(kernel, slot.get(), key, hash, isNew, found);
          }
        },
        Unroll::Never);
    atomicStore(kernel.counterAddress(crowded_), emit.constant(kI64, 1), Ordering::Relaxed,
                kernel.atomicScope());
    // The row goes on with another's group, since the table will be thrown away.
    kernel.stopWith(ControlBlock::kSinkFull);
  });
  return {slot.get(), isNew.test()};
}

SqlValue GroupTable::slotOf(PipelineBuilder& kernel, const Key& key) const {
  Emitter& emit = kernel.emitter();
  const Value hash = shape_.keys.hash(kernel, key);
  const Variable slot = emit.variable(shiftRightUnsigned(hash, kernel.argument(shift_)));
  emit.loop([&](Label found) {
    const Value tag = tags_->load(kernel, slot.get());
    emit.jumpIf(tag == 0, found);
    emit.block([&](Label otherKey) {
      emit.jumpIf(tag != (hash | kReadyBit), otherKey);
      KeyLayout::requireEqual(kernel, wideKeyAt(kernel, slot.get()), key, otherKey);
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

Value GroupTable::claimTag(PipelineBuilder& kernel, const Value& address, const Value& tag) const {
  Emitter& emit = kernel.emitter();
  const std::string_view scope = kernel.atomicScope();
  const Ordering ordering = keyParts_.empty() ? Ordering::Relaxed : Ordering::Acquire;
  // A packed tag never changes once it is set, so a cache that has it is right.
  const Variable seen =
      emit.variable(exclusive_ || keyParts_.empty() ? emit.load(tag.type(), address)
                                                    : emit.constant(tag.type(), 0));
  if (!exclusive_) {
    emit.ifThen(seen.get() == 0,
                [&] { seen.set(atomicLoad(tag.type(), address, ordering, scope)); });
  }
  emit.ifThen(seen.get() == 0, [&] {
    if (exclusive_) {
      emit.store(address, tag);
    } else {
      seen.set(atomicCompareExchange(address, seen.get(), tag, ordering, scope));
    }
  });
  return seen.get();
}

void GroupTable::tryPacked(PipelineBuilder& kernel, const Value& slot, const Value& tag,
                           const Variable& isNew, Label found) const {
  const Value seen = claimTag(kernel, tags_->element(kernel, slot), tag);
  isNew.set(seen == 0);
  kernel.emitter().jumpIf((seen == 0) | (seen == tag), found);
}

void GroupTable::tryWide(PipelineBuilder& kernel, const Value& slot, const Key& key,
                         const Value& hash, const Variable& isNew, Label found) const {
  Emitter& emit = kernel.emitter();
  const Value address = tags_->element(kernel, slot);
  const Value ready = hash | kReadyBit;
  emit.loop([&](Label otherKey) {
    const Value seen = claimTag(kernel, address, emit.constant(kI64, kBusy));
    isNew.set(seen == 0);
    emit.ifThen(seen == 0, [&] {
      for (size_t i = 0; i < key.size(); ++i) {
        storeCells(kernel, keyParts_[i]->encode(kernel, key[i]), slot);
      }
      atomicStore(address, ready, Ordering::Release, kernel.atomicScope());
      emit.jump(found);
    });
    emit.ifThen(seen != kBusy, [&] {
      emit.jumpIf(seen != ready, otherKey);
      KeyLayout::requireEqual(kernel, wideKeyAt(kernel, slot), key, otherKey);
      emit.jump(found);
    });
  });
}

Key GroupTable::wideKeyAt(PipelineBuilder& kernel, const Value& slot) const {
  Key key;
  for (const StoredPtr& part : keyParts_) key.push_back(part->load(kernel, slot));
  return key;
}

RowSet GroupTable::slots() const {
  RowSet slots{.name = "groups", .rows = totalSlots_, .maxRows = 1};
  // Positions, not groups: only an array's can be bounded.
  const bool keyless = shape_.keys.parts().empty();
  if (keyless && shape_.replicas == 1) return slots;
  slots.maxRows =
      shape_.direct ? (shape_.keys.domain().value_or(0) + 256) * shape_.replicas : kMaxHashSlots;
  if (keyless) return slots;

  const Array marker = tags_ ? *tags_ : states_.marker();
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
  if (!keyParts_.empty()) {
    group.key = wideKeyAt(kernel, index);
  } else if (tags_) {
    group.key = shape_.keys.unpack(kernel, tags_->load(kernel, index) - 1);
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
