// Functions that search a list, take it as a set, or sort it.

#include "QueryEngine/Codegen/SqlValues/Evaluate.h"
#include "QueryEngine/Codegen/SqlValues/Items.h"
#include "QueryEngine/Codegen/SqlValues/Merge.h"
#include "QueryEngine/Codegen/SqlValues/StringPasses.h"
#include "QueryEngine/Codegen/SqlValues/Strings.h"

namespace kiln {
namespace {

Bool equalElements(const FunctionCall& call, const SqlValue& element, const SqlValue& key) {
  return equalValues(call.context, equalityKey(call, element.assumeNotNull()), key);
}

/// Some of the elements of one list, none of them NULL, in a hash table of their offsets.
class ElementSet {
 public:
  ElementSet(const FunctionCall& call, const SqlValue& list)
      : call_(call), emit_(call.emitter()), list_(list) {
    const Bounded size = countItems(call.context, list) * 2 + 1;
    slots_ = allocateWords(call, size);
    size_ = size.as(kI32);
    emit_.forRange(emit_.constant(kI32, 0), size_, 1, [&](const Value& i) {
      emit_.store(emit_.element(slots_, kI32, i), emit_.constant(kI32, kEmpty));
      pollIfLong(call.context, list.facts.range.max);
    });
  }

  /// Adds an item of the list, and says whether it was new.
  Bool add(const Item& item) const {
    const Value slot = find(item.value);
    const Bool isNew = emit_.load(kI32, slot) == kEmpty;
    emit_.ifThen(isNew, [&] {
      emit_.store(slot, (item.bytes.bits.to(kI64) - list_.bits.to(kI64)).to(kI32));
    });
    return isNew;
  }

  void addAll() const {
    forEachItem(call_.context, list_, [&](const Item& item, Label) {
      emit_.ifThen(!item.value.isNull, [&] { add(item); });
    });
  }

  Bool has(const SqlValue& value) const { return emit_.load(kI32, find(value)) != kEmpty; }

 private:
  static constexpr int kEmpty = -1;

  /// The address of its slot, or of the empty one where it belongs.
  Value find(const SqlValue& value) const {
    const SqlValue key =
        equalityKey(call_, call_.ofType(value, list_.type().element()).assumeNotNull());
    Value hash = key.type().isString() ? hashString(call_.context, key) : orderedInteger(key).bits;
    if (hash.type() == kI128) hash = hash.to(kI64) + (hash >> 64).to(kI64) * 0xD6E8FEB86659FD93;
    const Value high = shiftRightUnsigned(hash.to(kI64) * 0x9E3779B97F4A7C15, 32);
    const Variable slot =
        emit_.variable(shiftRightUnsigned(high * size_.toUnsigned(kI64), 32).to(kI32));
    emit_.loop([&](Label done) {
      const Value offset = emit_.load(kI32, emit_.element(slots_, kI32, slot.get()));
      emit_.jumpIf(offset == kEmpty, done);
      emit_.jumpIf(equalElements(call_, itemAt(list_, offset, list_.type().element()).value, key),
                   done);
      slot.set(select(slot.get() + 1 < size_, slot.get() + 1, 0));
      pollIfLong(call_.context, list_.facts.range.max);
    });
    return emit_.element(slots_, kI32, slot.get());
  }

  const FunctionCall& call_;
  Emitter& emit_;
  SqlValue list_;
  Value slots_;
  Value size_;
};

/// From 1; 0 if there is none. `wanted` may be NULL.
Bounded positionIn(const FunctionCall& call, const SqlValue& list, const SqlValue& wanted) {
  Emitter& emit = call.emitter();
  const SqlValue key = computeIf(!wanted.isNull, [&] {
    return equalityKey(call, call.ofType(wanted, list.type().element()).assumeNotNull());
  });
  const Variable position = emit.variable(emit.constant(kI32, 0));
  emit.block([&](Label found) {
    forEachItem(call.context, list, [&](const Item& item, Label) {
      position.set(position.get() + 1);
      emit.ifThenElse(
          item.value.isNull | wanted.isNull,
          [&] { emit.jumpIf(item.value.isNull & wanted.isNull, found); },
          [&] { emit.jumpIf(equalElements(call, item.value, key), found); });
    });
    position.set(0);
  });
  return {position.get(), {0, list.facts.range.max}};
}

SqlValue findElement(const FunctionCall& call) {
  return SqlValue::boolean(positionIn(call, call[0], call[1]) != 0);
}

SqlValue positionOfElement(const FunctionCall& call) {
  const auto search = [&] {
    const Bounded position = positionIn(call, decode(call.context, call[0]).assumeNotNull(),
                                        decode(call.context, call[1]));
    return position.typed(call.type).nullIf(position == 0);
  };
  return computeIf(call.live & !call[0].isNull, search).nullIf(call[0].isNull);
}

/// NULLs take no part.
SqlValue overlaps(const FunctionCall& call) {
  Emitter& emit = call.emitter();
  const bool needsAll = !call.name.ends_with("any") && call.name != "&&";
  const size_t holder = call.name == "<@" ? 1 : 0;
  const ElementSet set(call, call[holder]);
  set.addAll();
  const Variable decided = emit.variable(emit.boolean(false));
  forEachItem(call.context, call[1 - holder], [&](const Item& item, Label done) {
    emit.ifThen(!item.value.isNull,
                [&] { decided.set(set.has(item.value) ^ emit.boolean(needsAll)); });
    emit.jumpIf(decided.test(), done);
  });
  return SqlValue::boolean(decided.test() ^ emit.boolean(needsAll));
}

/// The first of each element of `list` that is not NULL, and is in `among` if that is given.
SqlValue withoutRepeats(const FunctionCall& call, const SqlValue& list, const ElementSet* among) {
  const ElementSet seen(call, list);
  GrowingString result(call, byteCount(list));
  forEachItem(call.context, list, [&](const Item& item, Label) {
    call.emitter().block([&](Label next) {
      call.emitter().jumpIf(item.value.isNull, next);
      if (among != nullptr) call.emitter().jumpIf(!among->has(item.value), next);
      call.emitter().jumpIf(!seen.add(item), next);
      result.append(item.bytes);
    });
  });
  return result.value(list.type(), list.facts.range.max);
}

SqlValue distinctElements(const FunctionCall& call) {
  const SqlValue distinct = withoutRepeats(call, call[0], nullptr);
  return call.type.isNested() ? call.ofType(distinct, call.type)
                              : countItems(call.context, distinct).typed(call.type);
}

SqlValue commonElements(const FunctionCall& call) {
  const auto intersect = [&] {
    SqlValue other = decode(call.context, call[1]);
    other.length = select(!other.isNull, other.length, 0);
    other.facts.range.min = 0;
    const ElementSet set(call, other.assumeNotNull());
    set.addAll();
    return withoutRepeats(
        call, call.ofType(decode(call.context, call[0]), call.type).assumeNotNull(), &set);
  };
  return computeIf(call.live & !call[0].isNull, intersect).nullIf(call[0].isNull);
}

/// Merges ever longer runs of the `count` words at `from`, back and forth between there and
/// `spare`.
/// @return  Where they end up.
Value mergeSort(const FunctionCall& call, const Value& from, const Value& spare, const Value& count,
                FunctionRef<Bool(const Value&, const Value&)> precedes) {
  Emitter& emit = call.emitter();
  const Variable source = emit.variable(from);
  const Variable target = emit.variable(spare);
  const Variable run = emit.variable(emit.constant(kI32, 1));
  const auto wordAt = [&](const Variable& i) {
    return emit.load(kI32, emit.element(source.get(), kI32, i.get()));
  };
  emit.whileLoop(
      [&] { return run.get() < count; },
      [&] {
        emit.forRange(emit.constant(kI32, 0), count, run.get() * 2, [&](const Value& begin) {
          const Value middle = minimum(begin + run.get(), count);
          const Value end = minimum(middle + run.get(), count);
          const Variable left = emit.variable(begin);
          const Variable right = emit.variable(middle);
          emit.forRange(begin, end, 1, [&](const Value& to) {
            call.context.poll();
            const Variable takesRight = emit.variable(left.get() == middle);
            emit.ifThen((left.get() < middle) & (right.get() < end),
                        [&] { takesRight.set(precedes(wordAt(right), wordAt(left))); });
            emit.store(emit.element(target.get(), kI32, to),
                       wordAt(emit.variable(select(takesRight.test(), right.get(), left.get()))));
            right.set(right.get() + takesRight.get().toUnsigned(kI32));
            left.set(left.get() + (!takesRight.test()).toUnsigned(kI32));
          });
        });
        const Value done = target.get();
        target.set(source.get());
        source.set(done);
        run.set(run.get() * 2);
      });
  return source.get();
}

SqlValue sortList(const FunctionCall& call) {
  Emitter& emit = call.emitter();
  std::vector<ExprPtr> options;
  for (size_t i = 1; i < call.args.size(); ++i)
    options.push_back(literal(call.requireLiteral<std::string>(i), TypeId::Varchar));
  const std::optional<SortDirection> known = listSortDirection(call.name, options);
  if (!known) call.unsupported("with this order");
  const SortDirection direction = *known;

  const SqlValue list = call.ofType(call[0], call.type);
  const Bounded count = countItems(call.context, list);
  const Value offsets = allocateWords(call, count * 2);
  const Variable next = emit.variable(offsets);
  forEachItem(call.context, list, [&](const Item& item, Label) {
    emit.store(next.get(), (item.bytes.bits.to(kI64) - list.bits.to(kI64)).to(kI32));
    next.set(next.get() + 4);
  });
  const Value sorted = mergeSort(
      call, offsets, next.get(), count.bits(), [&](const Value& first, const Value& second) {
        const SqlValue a = itemAt(list, first, call.type.element()).value;
        const SqlValue b = itemAt(list, second, call.type.element()).value;
        const Variable before =
            emit.variable(direction.nullsFirst ? a.isNull & !b.isNull : b.isNull & !a.isNull);
        const auto compare = [&] {
          before.set(lessValues(
              call.context, comparisonKey(call, (direction.descending ? b : a).assumeNotNull()),
              comparisonKey(call, (direction.descending ? a : b).assumeNotNull())));
        };
        emit.ifThen(!(a.isNull | b.isNull), [&] { call.context.withPassingStrings(compare); });
        return before.test();
      });
  GrowingString result(call, byteCount(list));
  emit.forRange(emit.constant(kI32, 0), count.bits(), 1, [&](const Value& i) {
    pollIfLong(call.context, list.facts.range.max);
    result.append(
        itemAt(list, emit.load(kI32, emit.element(sorted, kI32, i)), call.type.element()).bytes);
  });
  return result.value(call.type, list.facts.range.max);
}

}  // namespace

ScalarEmitters listSetFunctions() {
  return KILN_EMITTERS(findElement, positionOfElement, overlaps, distinctElements, commonElements,
                       sortList);
}

}  // namespace kiln
