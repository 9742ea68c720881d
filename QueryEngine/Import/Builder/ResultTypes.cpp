#include "QueryEngine/Import/Builder/ResultTypes.h"

#include <algorithm>
#include <map>
#include <set>

#include "QueryEngine/Import/Builder/Overloads.h"
#include "Shared/Packed.h"
#include "Shared/Text.h"
#include "kiln/Error.h"

namespace kiln {
namespace {

using MaybeType = std::optional<Type>;

TypedOperand anyOf(const Type& type) { return {literal({}, type)}; }

template <typename Value>
const Value& constantArgument(const Candidate& call, size_t position) {
  const auto* value = std::get_if<Value>(&call.args.at(position).expr->value);
  if (value == nullptr)
    throw InputError(
        concat("argument ", position + 1, " of ", call.function, " must be a constant"));
  return *value;
}

/// Gives all arguments one type.
MaybeType alike(Candidate& call) {
  std::vector<TypedOperand> operands = call.args;
  for (size_t i = 0; i < operands.size(); ++i) {
    if (operands[i].type().id() == TypeId::Array) operands[i] = anyOf(call.types[i]);
  }
  const MaybeType type = commonType(operands);
  if (type) std::ranges::fill(call.types, *type);
  return type;
}

MaybeType ofFirst(Candidate& call) { return call.types[0]; }
MaybeType elementOfFirst(Candidate& call) { return call.types[0].element(); }
MaybeType listOfFirst(Candidate& call) { return Type::list(call.types[0]); }
MaybeType listOfText(Candidate& /*call*/) { return Type::list(TypeId::Varchar); }
MaybeType asTabled(Candidate& call) { return call.row.resultFor(call.types); }

/// Rounding takes digits off a DECIMAL.
MaybeType roundedType(Candidate& call) {
  const Type& type = call.types[0];
  if (type.id() != TypeId::Decimal) return asTabled(call);
  const Int128 digits = call.args.size() == 1 ? 0 : constantArgument<Int128>(call, 1);
  return Type::decimal(type.precision(),
                       static_cast<int>(std::clamp<Int128>(digits, 0, type.scale())));
}

MaybeType packedType(Candidate& call) {
  if (call.row.signature.result.text != "STRUCT") {
    const MaybeType element = alike(call);
    if (!element) return std::nullopt;
    return call.function == "array_value" ? Type::array(*element, call.args.size())
                                          : Type::list(*element);
  }
  std::vector<Field> members;
  std::set<std::string> names;
  for (const TypedOperand& arg : call.args) {
    members.push_back({call.function == "row" ? "" : arg.name, arg.type()});
    if (call.function != "row" && (arg.name.empty() || !names.insert(lowerCase(arg.name)).second))
      throw InputError("each member of a struct needs a name of its own");
  }
  return Type::structure(std::move(members));
}

MaybeType memberType(Candidate& call) {
  const std::vector<Field>& members = call.types[0].members();
  const Int128 position =
      call.types[1].isString()
          ? std::ranges::find(members, lowerCase(constantArgument<std::string>(call, 1)),
                              [](const Field& member) { return lowerCase(member.name); }) -
                members.begin()
          : constantArgument<Int128>(call, 1) - 1;
  if (position < 0 || position >= std::ssize(members))
    throw InputError(concat(call.types[0].shownName(), " has no such member"));
  return members[static_cast<size_t>(position)].type;
}

MaybeType mapType(Candidate& call) {
  const Type& first = call.types[0].element();
  if (call.types.size() == 2) return Type::map(first, call.types[1].element());
  if (first.id() != TypeId::Struct || first.members().size() != 2) return std::nullopt;
  return Type::map(first.itemType(0), first.itemType(1));
}

MaybeType lookedUpType(Candidate& call) {
  const Type entry = call.types[0].element();
  const MaybeType key = commonType(std::array{anyOf(entry.itemType(0)), call.args[1]});
  if (!key) return std::nullopt;
  call.types = {Type::map(*key, entry.itemType(1)), *key};
  const std::string_view result = call.row.signature.result.text;
  return result == "BOOLEAN" ? TypeId::Boolean
         : result == "LIST"  ? Type::list(entry.itemType(1))
                             : entry.itemType(1);
}

MaybeType searchedType(Candidate& call) {
  const MaybeType element = commonType(std::array{anyOf(call.types[0].element()), call.args[1]});
  if (!element) return std::nullopt;
  call.types = {Type::list(*element), *element};
  return asTabled(call);
}

MaybeType vectorType(Candidate& call) {
  const auto isFloat = [](const Type& type) { return type.element() == TypeId::Float; };
  Type element = std::ranges::all_of(call.types, isFloat) ? TypeId::Float : TypeId::Double;
  for (Type& type : call.types) {
    if (!type.element().isNumeric()) return std::nullopt;
    type = type.arraySize() != 0 ? Type::array(element, type.arraySize()) : Type::list(element);
  }
  return element;
}

MaybeType aggregatedType(Candidate& call) {
  std::vector<TypedOperand> args{anyOf(call.types[0].element())};
  args.insert(args.end(), call.args.begin() + 2, call.args.end());
  const ExprPtr shape = resolveAggregate(lowerCase(constantArgument<std::string>(call, 1)), args);
  call.types[0] = Type::list(shape->args[0]->type);
  return shape->type;
}

MaybeType matchType(Candidate& call) {
  if (call.types.size() < 3 || !call.types[2].isNested()) return TypeId::Varchar;
  std::vector<Field> members;
  for (const Scalar& name : unpackScalars(constantArgument<std::string>(call, 2), call.types[2]))
    members.push_back({toString(name, call.types[2].element()), TypeId::Varchar});
  return Type::structure(std::move(members));
}

MaybeType extractedJsonType(Candidate& call) {
  const bool isText = call.function != "json_extract" && call.function != "json_extract_path";
  const Type value = isText ? TypeId::Varchar : TypeId::Json;
  return call.types[1].isNested() ? Type::list(value) : value;
}

MaybeType describedJsonType(Candidate& call) {
  if (call.function == "json_keys") return listOfText(call);
  return call.function == "json_array_length" ? Type(TypeId::UInt64) : asTabled(call);
}

MaybeType withLambda(Candidate& call) {
  const std::vector<Type> parameters = lambdaParameters(call.function, call.args);
  std::vector<ExprPtr> parts = call.lambda ? call.lambda->args : std::vector<ExprPtr>();
  if (parts.size() < parameters.size() || parts.size() > parameters.size() + 1 ||
      !std::equal(parts.begin(), parts.end() - 1, parameters.begin(),
                  [](const ExprPtr& a, const Type& b) { return a->type == b; })) {
    throw InputError(concat(call.function, " needs a lambda of (",
                            join(parameters, ", ", std::mem_fn(&Type::name)),
                            "), the last being optional"));
  }
  if (call.row.emitter == "transformList") return Type::list(call.lambda->type);
  const bool filters = call.row.emitter == "filterList";
  parts.back() = castTo(parts.back(), filters ? TypeId::Boolean : parameters[0]);
  call.lambda = kiln::call(call.lambda->function, parts.back()->type, parts);
  if (call.types.size() == 2) call.types[1] = parameters[0];
  return filters ? call.types[0] : parameters[0];
}

}  // namespace

std::optional<Type> resultType(Candidate& call) {
  using Rule = MaybeType (*)(Candidate&);
  // By the emitter, which all names of a function share.
  static const std::map<std::string_view, Rule> kRules{{"toScale", roundedType},
                                                       {"decimalToDigits", roundedType},
                                                       {"packValues", packedType},
                                                       {"memberOf", memberType},
                                                       {"elementAt", elementOfFirst},
                                                       {"sliceList", ofFirst},
                                                       {"reverseList", ofFirst},
                                                       {"sortList", ofFirst},
                                                       {"listOfSeries", listOfFirst},
                                                       {"splitFields", listOfText},
                                                       {"splitAtMatches", listOfText},
                                                       {"extractAllMatches", listOfText},
                                                       {"extractMatch", matchType},
                                                       {"zipMap", mapType},
                                                       {"checkedMap", mapType},
                                                       {"lookUpKey", lookedUpType},
                                                       {"lookUpKeyAsList", lookedUpType},
                                                       {"findElement", searchedType},
                                                       {"positionOfElement", searchedType},
                                                       {"commonElements", alike},
                                                       {"compareVectors", vectorType},
                                                       {"aggregateList", aggregatedType},
                                                       {"transformList", withLambda},
                                                       {"filterList", withLambda},
                                                       {"reduceList", withLambda},
                                                       {"extractJson", extractedJsonType},
                                                       {"describeJson", describedJsonType}};
  const std::string_view emitter = call.row.emitter;
  const auto rule = kRules.find(emitter);
  if (call.lambda && (rule == kRules.end() || rule->second != withLambda)) return std::nullopt;
  if (rule != kRules.end()) return rule->second(call);

  if (emitter == "atTimeZone")
    return call.types[1] == TypeId::Timestamp ? TypeId::TimestampTz : TypeId::Timestamp;
  if (emitter == "overlaps" && !alike(call)) return std::nullopt;
  const std::string_view result = call.row.signature.result.text;
  if (result == "UNKNOWN") return Type::opaque("UHUGEINT");
  if (result.starts_with("any") && !call.row.has(Fact::Form)) {
    throw InputError(concat("the type of ", call.function, " must be given with its call"));
  }
  if (result != "LIST") return asTabled(call);
  if (call.row.kind == FunctionKind::Aggregate) return listOfFirst(call);
  const Type& element = call.types[0].element();
  if (emitter == "flattenLists")
    return element.id() == TypeId::List ? MaybeType(element) : std::nullopt;
  if (emitter == "halfOfMap")
    return Type::list(element.itemType(call.function == "map_keys" ? 0 : 1));
  return emitter == "relabel" ? Type::list(element) : alike(call);
}

std::vector<Type> lambdaParameters(std::string_view function, std::span<const TypedOperand> args) {
  const auto rows = overloadsOf(function);
  if (rows.empty() || args.empty()) return {};
  const Type& list = args[0].type();
  if (list.id() != TypeId::List && list.id() != TypeId::Array) return {};
  if (rows[0]->emitter == "transformList" || rows[0]->emitter == "filterList")
    return {list.element(), TypeId::Int64};
  if (rows[0]->emitter != "reduceList") return {};
  const Type total = commonType(std::array{anyOf(list.element()),
                                           args.size() > 1 ? args[1] : anyOf(list.element())})
                         .value_or(args.back().type());
  return {total, list.element(), TypeId::Int64};
}

ExprPtr formulaAggregate(const std::string& function, const std::vector<TypedOperand>& args) {
  if (args.empty()) return nullptr;
  std::vector<ExprPtr> values;
  for (const TypedOperand& arg : args) values.push_back(arg.expr);
  const Type first = args[0].type();
  const Type last = args.back().type();
  const auto is = [&](std::string_view names, size_t count) {
    return args.size() == count && std::ranges::count(splitText(names, " "), function) != 0;
  };
  const auto shape = [&](const Type& result) { return call(function, result, values); };

  if (is("approx_count_distinct", 1)) return shape(TypeId::Int64);
  if (is("skewness kurtosis kurtosis_pop product", 1) && first.isNumeric()) {
    values[0] = castTo(values[0], TypeId::Double);
    return shape(TypeId::Double);
  }
  if (is("mad", 1) && first.isNumeric()) {
    if (first.isInteger()) values[0] = castTo(values[0], TypeId::Double);
    return shape(values[0]->type);
  }
  if (is("histogram", 1) || (is("histogram", 2) && last.id() == TypeId::List)) {
    if (args.size() == 2) values[1] = castTo(values[1], Type::list(first));
    return shape(Type::map(first, TypeId::UInt64));
  }
  if ((is("min max", 2) || is("arg_min arg_max min_by max_by", 3)) && last.isInteger()) {
    values.back() = castTo(values.back(), TypeId::Int64);
    return shape(Type::list(first));
  }
  const bool hasFractions = last.id() == TypeId::List && last.element().isNumeric();
  if (is("approx_quantile", 2) && (hasFractions || last.isNumeric()))
    return shape(hasFractions ? Type::list(first) : first);
  if (!is("quantile quantile_disc quantile_cont", 2) || !hasFractions) return nullptr;
  return shape(Type::list(resolveAggregate(function, {args[0], anyOf(last.element())})->type));
}

}  // namespace kiln
