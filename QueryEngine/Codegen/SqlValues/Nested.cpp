// Making lists, structs and maps, taking them apart, and casting them.

#include "QueryEngine/Codegen/SqlValues/Elements.h"
#include "QueryEngine/Codegen/SqlValues/Evaluate.h"
#include "QueryEngine/Codegen/SqlValues/Items.h"
#include "QueryEngine/Codegen/SqlValues/Merge.h"
#include "QueryEngine/Codegen/SqlValues/StringPasses.h"
#include "QueryEngine/Codegen/SqlValues/Strings.h"
#include "Shared/Packed.h"

namespace kiln {
namespace {

SqlValue relabel(const FunctionCall& call) { return call[0]; }

SqlValue orderKeyOf(const FunctionCall& call) { return orderKey(call, call[0]); }

SqlValue packValues(const FunctionCall& call) {
  const size_t count =
      call.type.id() == TypeId::Struct ? call.type.members().size() : call.type.arraySize();
  if (count != 0 && count != call.args.size()) call.unsupported();
  std::vector<SqlValue> items;
  for (const SqlValue& arg : call.args)
    items.push_back(call.ofType(arg, call.type.itemType(items.size())));
  return computeIf(call.live, [&] { return packItems(call, items, call.type); });
}

/// The number of members, if there is none of that name.
size_t findMember(const Type& structure, std::string_view name) {
  const auto& members = structure.members();
  return std::ranges::find(members, lowerCase(name),
                           [](const Field& member) { return lowerCase(member.name); }) -
         members.begin();
}

SqlValue memberOf(const FunctionCall& call) {
  const Type& type = call[0].type();
  const auto* name = call.literal<std::string>(1);
  const Int128 position =
      name != nullptr ? findMember(type, *name) : call.requireLiteral<Int128>(1) - 1;
  if (position < 0 || position >= std::ssize(type.members()))
    call.unsupported("with a member that it lacks");
  return call.ofType(membersOf(call[0], static_cast<size_t>(position)).back(), call.type);
}

SqlValue countElements(const FunctionCall& call) {
  return countItems(call.context, call[0]).typed(call.type);
}

/// The place from 0 of a position that counts from 1, or backward from -1.
Bounded placeOf(const FunctionCall& call, const Bounded& position) {
  if (!position.mayBeNegative()) return position - 1;
  return select(position < 0, countItems(call.context, call[0]) + position, position - 1);
}

SqlValue elementAt(const FunctionCall& call) {
  const Bounded place = placeOf(call, call.integer(1));
  const Bounded offset = skipItems(call.context, call[0], Bounded(call.emitter(), 0), place);
  const Bool exists = (place >= 0) & (offset < byteCount(call[0]));
  const auto element = [&] {
    return itemAt(call[0], offset.bits(), call[0].type().element()).value;
  };
  return call.ofType(computeIf(exists, element).nullIf(!exists), call.type);
}

/// DuckDB passes an empty list for a bound that is left out.
SqlValue sliceList(const FunctionCall& call) {
  const Bounded zero(call.emitter(), 0);
  const Bounded first =
      call[1].type().isNested() ? zero : maximum(placeOf(call, call.integer(1)), 0);
  const Bounded begin =
      call[1].type().isNested() ? zero : skipItems(call.context, call[0], zero, first);
  if (call[2].type().isNested())
    return call.ofType(sliceBytes(call[0], begin, byteCount(call[0])).as(call[0].type()),
                       call.type);
  const Bounded end =
      skipItems(call.context, call[0], begin, placeOf(call, call.integer(2)) + 1 - first);
  return call.ofType(sliceBytes(call[0], begin, end).as(call[0].type()), call.type);
}

SqlValue reverseList(const FunctionCall& call) {
  if (call.requireLiteral<Int128>(3) != -1) call.unsupported("with this step");
  const SqlValue result = allocateString(call, byteCount(call[0]), call[0].facts.ascii);
  const Variable end = call.emitter().variable(result.length);
  forEachItem(call.context, call[0], [&](const Item& item, Label) {
    end.set(end.get() - item.bytes.length);
    copyString(call.context, result.bits + end.get(), item.bytes);
  });
  return call.ofType(result.as(call[0].type()), call.type);
}

SqlValue flattenLists(const FunctionCall& call) {
  GrowingString result(call, byteCount(call[0]));
  forEachItem(call.context, call[0], [&](const Item& item, Label) {
    const SqlValue inner = call.ofType(item.value, call.type);
    call.emitter().ifThen(!inner.isNull, [&] { result.append(inner.assumeNotNull()); });
  });
  return result.value(call.type, call[0].facts.range.max);
}

SqlValue listOfSeries(const FunctionCall& call) {
  constexpr int kUsualBytes = 144;
  const Elements elements = Elements::ofSeries(call);
  GrowingString result(call, Bounded(call.emitter(), kUsualBytes));
  call.emitter().whileLoop(elements.hasNext, [&] {
    call.context.poll();
    result.appendItem(call.ofType(elements.take(), call.type.element()));
  });
  return result.value(call.type, elements.most * (1 + packedWidth(call.type.element())));
}

SqlValue zipMap(const FunctionCall& call) {
  const Type& entry = call.type.element();
  const Elements keys = Elements::ofList(call.context, call[0]);
  const Elements values = Elements::ofList(call.context, call[1]);
  GrowingString entries(call, (byteCount(call[0]) + byteCount(call[1])) * 2);
  call.emitter().whileLoop(
      [&] { return keys.hasNext() & values.hasNext(); },
      [&] {
        call.context.poll();
        entries.appendItem(packItems(call,
                                     {call.ofType(keys.take(), entry.itemType(0)),
                                      call.ofType(values.take(), entry.itemType(1))},
                                     entry));
      });
  call.raiseIf(keys.hasNext() | values.hasNext(),
               "The map key list does not align with the map value list.");
  return call.invoke("map_from_entries", call.type, {entries.value(Type::list(entry))});
}

SqlValue checkedMap(const FunctionCall& call) {
  const Type& given = call[0].type().element();
  if (given.id() != TypeId::Struct || given.members().size() != 2 ||
      Type::map(given.itemType(0), given.itemType(1)) != call.type)
    call.unsupported();
  const SqlValue map = call[0].as(call.type);
  forEachItem(call.context, map, [&](const Item& entry, Label) {
    call.raiseIf(entry.value.isNull, "Map keys can not be NULL.");
    call.raiseIf(membersOf(entry.value, 0)[0].isNull, "Map keys can not be NULL.");
  });
  const SqlValue keys = call.invoke("map_keys", Type::list(given.itemType(0)), {map});
  call.raiseIf(
      Bounded(call.invoke("list_unique", TypeId::UInt64, {keys})) != countItems(call.context, map),
      "Map keys must be unique.");
  return map;
}

SqlValue halfOfMap(const FunctionCall& call) {
  GrowingString result(call, byteCount(call[0]));
  forEachItem(call.context, call[0], [&](const Item& entry, Label) {
    result.appendItem(call.ofType(membersOf(entry.value, call.name == "map_keys" ? 0 : 1).back(),
                                  call.type.element()));
  });
  return result.value(call.type, call[0].facts.range.max);
}

/// What `found` makes of the key's value, or else `absent`.
SqlValue searchMap(const FunctionCall& call, FunctionRef<SqlValue(const SqlValue&)> found,
                   const SqlValue& absent) {
  Emitter& emit = call.emitter();
  const SqlValue wanted =
      equalityKey(call, call.ofType(call[1], call[0].type().element().itemType(0)));
  MergedValue result(call.context);
  emit.block([&](Label end) {
    forEachItem(call.context, call[0], [&](const Item& entry, Label) {
      const std::vector<SqlValue> halves = membersOf(entry.value);
      emit.ifThen(equalValues(call.context, equalityKey(call, halves[0].assumeNotNull()), wanted),
                  [&] {
                    result.assign(found(halves[1]));
                    emit.jump(end);
                  });
    });
    result.assign(absent);
  });
  return result.result();
}

SqlValue lookUpKey(const FunctionCall& call) {
  const auto truth = [&](bool value) { return SqlValue::boolean(call.emitter().boolean(value)); };
  if (call.name != "map_extract_value")
    return searchMap(call, [&](const SqlValue&) { return truth(true); }, truth(false));
  return searchMap(
      call, [&](const SqlValue& value) { return call.ofType(value, call.type); },
      SqlValue::null(call.emitter(), call.type));
}

SqlValue lookUpKeyAsList(const FunctionCall& call) {
  const SqlValue empty = literalValue(call.context, "", call.type);
  const SqlValue list = call.apply(Fact::None, [&](const FunctionCall& strict) {
    return searchMap(
        strict,
        [&](const SqlValue& value) {
          return packItems(strict, {call.ofType(value, call.type.element())}, call.type);
        },
        empty);
  });
  return choose(call.context, list.isNull, empty, list).assumeNotNull().nullIf(call[0].isNull);
}

/// Members go by their names, unless one side has none.
SqlValue convertStruct(const FunctionCall& call) {
  const Type& from = call[0].type();
  const bool byPosition = from.members()[0].name.empty() || call.type.members()[0].name.empty();
  const std::vector<SqlValue> given = membersOf(call[0]);
  std::vector<SqlValue> items;
  for (const Field& member : call.type.members()) {
    const size_t source = byPosition ? items.size() : findMember(from, member.name);
    items.push_back(source < given.size() ? call.invoke("cast", member.type, {given[source]})
                                          : SqlValue::null(call.emitter(), member.type));
  }
  return packItems(call, items, call.type);
}

SqlValue convertNested(const FunctionCall& call) {
  const Type& from = call[0].type();
  for (const TypeId id : {TypeId::Struct, TypeId::Map}) {
    if ((from.id() == id) != (call.type.id() == id)) call.unsupported();
  }
  if (from.id() == TypeId::Struct) return convertStruct(call);
  if (const uint32_t size = call.type.arraySize(); size != 0 && size != from.arraySize()) {
    const SqlValue count = countItems(call.context, call[0]).typed(TypeId::Int64);
    call.raiseIf(Bounded(count) != call.argument(size),
                 concat("Cannot cast list with length {} to array with length ", size), &count);
  }
  if (from.element() == call.type.element()) return call[0];
  GrowingString result(call, byteCount(call[0]) * 2);
  forEachItem(call.context, call[0], [&](const Item& item, Label) {
    result.appendItem(call.invoke("cast", call.type.element(), {item.value}));
  });
  return result.value(call.type);
}

}  // namespace

ScalarEmitters nestedFunctions() {
  return KILN_EMITTERS(relabel, orderKeyOf, packValues, memberOf, countElements, elementAt,
                       sliceList, reverseList, flattenLists, listOfSeries, zipMap, checkedMap,
                       halfOfMap, lookUpKey, lookUpKeyAsList, convertNested);
}

}  // namespace kiln
