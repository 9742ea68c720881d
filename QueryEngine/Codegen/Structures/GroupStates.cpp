#include "QueryEngine/Codegen/Structures/GroupStates.h"

#include <algorithm>
#include <utility>

namespace kiln {
namespace {

constexpr int kPieceBits = 32;

struct LockedUpdate {
  Accumulator accumulator;
  Value address;
  Value value;
};

/// The lock is a version number, which is odd while a worker writes. So the many workers that would
/// change nothing can see that without taking it.
void updateUnderLock(PipelineBuilder& kernel, const Value& lock,
                     const std::vector<LockedUpdate>& updates) {
  Emitter& emit = kernel.emitter();
  const std::string_view scope = kernel.atomicScope();
  emit.loop([&](Label done) {
    Bool mayChange = emit.boolean(false);
    for (const auto& [accumulator, address, value] : updates) {
      mayChange = mayChange | accumulator.mayChange(kernel, address, value);
    }
    emit.jumpIf(!mayChange, done);
    emit.block([&](Label again) {
      const Value version = atomicLoad(kI32, lock, Ordering::Acquire, scope);
      emit.jumpIf((version & 1) != 0, again);
      std::vector<Value> states;
      for (const auto& [accumulator, address, value] : updates) {
        Value& state = states.emplace_back(emit.constant(accumulator.type, 0));
        for (int bit = 0; bit < accumulator.type.bits; bit += 64) {
          const Value word = atomicLoad(kI64, address + bit / 8, Ordering::Acquire, scope);
          state = state | (word.toUnsigned(accumulator.type) << bit);
        }
      }
      emit.jumpIf(atomicLoad(kI32, lock, Ordering::Relaxed, scope) != version, again);

      Bool changes = emit.boolean(false);
      for (size_t i = 0; i < updates.size(); ++i) {
        const Value next = updates[i].accumulator.combine(kernel, states[i], updates[i].value);
        changes = changes | (next != std::exchange(states[i], next));
      }
      emit.jumpIf(!changes, done);
      emit.jumpIf(
          atomicCompareExchange(lock, version, version + 1, Ordering::Acquire, scope) != version,
          again);
      for (size_t i = 0; i < updates.size(); ++i) {
        for (int bit = 0; bit < states[i].type().bits; bit += 64) {
          atomicStore(updates[i].address + bit / 8, (states[i] >> bit).to(kI64), Ordering::Release,
                      scope);
        }
      }
      atomicStore(lock, version + 2, Ordering::Release, scope);
      emit.jump(done);
    });
  });
}

bool suitRecordLock(const std::vector<Accumulator>& accumulators) {
  int atomics = 0;
  for (const Accumulator& each : accumulators) {
    if (each.needsLock() || each.staysInTable() || each.user) return false;
    if (!each.onlyMarks) atomics += each.holdsDoubles() ? 3 : 1;
  }
  return atomics >= 3;
}

IrType leastTypeOf(const Accumulator& accumulator) {
  if (accumulator.kind != Accumulator::Kind::Sum || accumulator.type != kI32)
    return accumulator.type;
  const std::optional<Range> total = rangeOfSum(accumulator.range, accumulator.maxRows);
  if (!total || !Range{0, UINT16_MAX}.contains(*total)) return kI32;
  return total->max > UINT8_MAX ? kI16 : kI8;
}

/// Adds a kI32 to a narrower element through the word that holds it. Their sum must fit.
void addWithinWord(PipelineBuilder& kernel, const Array& array, const Value& slot,
                   const Value& value) {
  const Value byte = slot * array.stride;
  atomicUpdate(AtomicOp::Add, kernel.pointer(array.address) + (byte & -4),
               value << ((byte.to(kI32) & 3) * 8), kernel.atomicScope());
}

}  // namespace

GroupStates::GroupStates(Layout& layout, std::vector<Accumulator> accumulators, Sharing sharing,
                         bool addsAtOnce, bool isAlone)
    : accumulators_(std::move(accumulators)), addsAtOnce_(addsAtOnce) {
  if (sharing == Sharing::MayLock && suitRecordLock(accumulators_))
    recordLocks_ = layout.addArray(kI8);
  exclusive_ = sharing == Sharing::None || recordLocks_;
  if (!exclusive_) addWords(layout);
  for (size_t i = 0; i < accumulators_.size(); ++i) {
    const bool isInWords = std::ranges::count(pieces_, i, &Piece::accumulator) > 0;
    const bool mayShrink = isAlone && !exclusive_ && accumulators_.size() == 1;
    own_.push_back(isInWords ? nullptr
                             : layout.addArray(mayShrink ? leastTypeOf(accumulators_[i])
                                                         : accumulators_[i].type));
    if (accumulators_[i].needsLock() && !exclusive_ && !locks_) locks_ = layout.addArray(kI32);
  }
}

void GroupStates::addWords(Layout& layout) {
  size_t words = 0;
  std::vector<size_t> narrow;
  for (size_t i = 0; i < accumulators_.size(); ++i) {
    const Accumulator& sum = accumulators_[i];
    if (sum.kind != Accumulator::Kind::Sum) continue;
    if (sum.type == kI32) {
      narrow.push_back(i);
    } else if (sum.type == kI64 || (sum.type == kI128 && sum.maxRows <= UINT32_MAX)) {
      const Range total =
          rangeOfSum(sum.range, sum.maxRows).value_or(Range{kInt128Min, kInt128Max});
      int from = 0;
      for (; !Range{INT64_MIN, INT64_MAX}.contains({total.min >> from, total.max >> from});
           from += kPieceBits) {
        pieces_.push_back({i, words++, from, kPieceBits, 0});
      }
      pieces_.push_back({i, words++, from, 64, 0});
    }
  }
  // A negative sum borrows from the bits above it, so it takes the upper half of a word.
  const auto isSigned = [&](size_t i) { return accumulators_[i].range.min < 0; };
  std::ranges::stable_partition(narrow, isSigned);
  for (size_t upper = 0; upper < narrow.size(); ++upper, ++words) {
    pieces_.push_back({narrow[upper], words, 0, kPieceBits, kPieceBits});
    if (upper + 1 == narrow.size() || isSigned(narrow.back())) continue;
    pieces_.push_back({narrow.back(), words, 0, kPieceBits, 0});
    narrow.pop_back();
  }
  if (pieces_.size() < 2) return pieces_.clear();
  while (words_.size() < words) words_.push_back(layout.addArray(kI64));
}

std::vector<Value> GroupStates::wordsOf(Emitter& emit, const std::vector<Value>& values) const {
  std::vector<Value> words(words_.size(), emit.constant(kI64, 0));
  for (const auto& [i, word, from, bits, at] : pieces_) {
    const Value value = accumulators_[i].convert(values[i], accumulators_[i].type);
    words[word] = words[word] | ((value >> from).to(IrType::integer(bits)).toUnsigned(kI64) << at);
  }
  return words;
}

std::vector<Cell> GroupStates::startWith(PipelineBuilder& kernel,
                                         const std::vector<Value>& values) const {
  std::vector<Cell> cells;
  for (const Value& word : wordsOf(kernel.emitter(), values))
    cells.push_back({words_[cells.size()], word});
  for (size_t i = 0; i < values.size(); ++i) {
    if (own_[i]) cells.push_back({own_[i], accumulators_[i].convert(values[i], own_[i]->type)});
  }
  for (const ArrayPtr& locks : {locks_, recordLocks_}) {
    if (locks) cells.push_back({locks, kernel.emitter().constant(locks->type, 0)});
  }
  return cells;
}

void GroupStates::accumulate(PipelineBuilder& kernel, const Value& slot,
                             const std::vector<Value>& values) const {
  Emitter& emit = kernel.emitter();
  if (!words_.empty()) {
    const std::vector<Value> words = wordsOf(emit, values);
    const size_t atOnce = addsAtOnce_ ? words.size() : 1;
    for (size_t i = 0; i < words.size(); i += atOnce) {
      const Array& first = *words_[i];
      kernel.worker().addWords(kernel.writablePointer(first.address),
                               slot * first.stride + first.offset,
                               std::span(words).subspan(i, atOnce));
    }
  }

  const Value recordLock = recordLocks_ ? recordLocks_->element(kernel, slot) : Value();
  if (recordLocks_) {
    emit.loop([&](Label taken) {
      emit.jumpIf(atomicCompareExchange(recordLock, emit.constant(kI8, 0), emit.constant(kI8, 1),
                                        Ordering::Acquire, kernel.atomicScope()) == 0,
                  taken);
    });
  }

  std::vector<LockedUpdate> locked;
  // Whoever is first to reach one accumulator marks the group, which spares all others an access.
  Bool isMarked = emit.boolean(false);
  for (size_t i = 0; i < values.size(); ++i) {
    if (!own_[i]) continue;
    const Accumulator& accumulator = accumulators_[i];
    const Value value = accumulator.convert(values[i], accumulator.type);
    const Value address = own_[i]->element(kernel, slot);
    if (exclusive_ && accumulator.onlyMarks && (value != 0).isAlways(true)) {
      emit.store(address, value);
    } else if (exclusive_ && !accumulator.staysInTable()) {
      emit.store(address, accumulator.combine(kernel, emit.load(accumulator.type, address), value));
    } else if (own_[i]->type != accumulator.type) {
      addWithinWord(kernel, *own_[i], slot, value);
    } else if (accumulator.needsLock()) {
      locked.push_back({accumulator, address, value});
    } else if (accumulator.onlyMarks) {
      emit.ifThen(!isMarked, [&] { accumulator.updateShared(kernel, address, value); });
    } else {
      const Bool wasInUse = accumulator.updateShared(kernel, address, value);
      if (isMarked.isAlways(false)) isMarked = wasInUse;
    }
  }
  if (!locked.empty()) updateUnderLock(kernel, locks_->element(kernel, slot), locked);
  if (recordLocks_)
    atomicStore(recordLock, emit.constant(kI8, 0), Ordering::Release, kernel.atomicScope());
}

std::vector<Value> GroupStates::load(PipelineBuilder& kernel, const Value& slot) const {
  std::vector<Value> states;
  for (size_t i = 0; i < own_.size(); ++i) {
    if (!own_[i]) {
      states.push_back(kernel.emitter().constant(accumulators_[i].type, 0));
    } else {
      states.push_back(accumulators_[i].staysInTable()
                           ? own_[i]->element(kernel, slot)
                           : own_[i]->load(kernel, slot).toUnsigned(accumulators_[i].type));
    }
  }
  for (const auto& [i, word, from, bits, at] : pieces_) {
    const Value sum = words_[word]->load(kernel, slot) >> at;
    const IrType type = accumulators_[i].type;
    states[i] = states[i] + ((bits == kPieceBits ? sum.toUnsigned(type) : sum.to(type)) << from);
  }
  return states;
}

Array GroupStates::marker() const {
  const size_t i =
      std::ranges::find_if(accumulators_, &Accumulator::marksGroups) - accumulators_.begin();
  if (own_.at(i)) return *own_[i];
  const Piece& piece = *std::ranges::find(pieces_, i, &Piece::accumulator);
  Array array = *words_[piece.word];
  array.type = accumulators_[i].type;
  array.offset += piece.at / 8;
  return array;
}

}  // namespace kiln
