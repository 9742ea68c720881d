#include "QueryEngine/Import/Substrait/Declarations.h"

#include <algorithm>

#include "Shared/Limits.h"
#include "Shared/Packed.h"

namespace kiln::substrait {
namespace {

constexpr int64_t kMicrosecondDigits = 6;

/// Those whose names are the same for a type and for a literal, but for `boolean` and `var_char`.
std::optional<Type> plainType(std::string_view kind) {
  using enum TypeId;
  static const std::map<std::string_view, TypeId> kTypes{
      {"bool", Boolean},    {"boolean", Boolean},     {"i8", Int8},
      {"i16", Int16},       {"i32", Int32},           {"i64", Int64},
      {"fp32", Float},      {"fp64", Double},         {"string", Varchar},
      {"varchar", Varchar}, {"var_char", Varchar},    {"fixed_char", Varchar},
      {"binary", Blob},     {"fixed_binary", Blob},   {"date", Date},
      {"time", Time},       {"timestamp", Timestamp}, {"timestamp_tz", TimestampTz},
      {"uuid", Uuid}};
  if (kind.starts_with("interval_")) return Interval;
  const auto found = kTypes.find(kind);
  return found == kTypes.end() ? std::nullopt : std::optional<Type>(found->second);
}

/// Of a type or a literal that has a `precision`.
std::optional<Type> preciseType(const Message& kind) {
  using enum TypeId;
  const int64_t digits = kind["precision"].integer;
  if (kind.name() == "decimal") {
    return Type::decimal(static_cast<int>(digits), static_cast<int>(kind["scale"].integer));
  }
  if (!kind.name().starts_with("precision_")) return std::nullopt;
  if (kind.name() == "precision_timestamp") {
    if (digits >= 0 && digits <= 9 && digits % 3 == 0)
      return std::array{TimestampS, TimestampMs, Timestamp, TimestampNs}[digits / 3];
  } else if (digits >= 0 && digits <= kMicrosecondDigits) {
    return kind.name() == "precision_time" ? Time : TimestampTz;
  }
  return Type::other(concat(kind.name(), '<', digits, '>'));
}

Int128 microseconds(const Message& count, int64_t digits) {
  if (digits < 0 || digits > 12) malformed("a time has the precision ", digits);
  const Int128 divisor = powerOfTen(static_cast<int>(digits - kMicrosecondDigits));
  if (count.integer % divisor != 0) refuse("intervals that are finer than a microsecond");
  return count.integer / divisor * powerOfTen(static_cast<int>(kMicrosecondDigits - digits));
}

Int128 intervalBits(const Message& value) {
  const bool hasBoth = value.name() == "interval_compound";
  const Message& large = hasBoth ? value["interval_year_to_month"] : value;
  const Message& small = hasBoth ? value["interval_day_to_second"] : value;
  const int64_t months = large["years"].integer * 12 + large["months"].integer;
  const Int128 time = small["seconds"].integer * 1'000'000 + small["microseconds"].integer +
                      microseconds(small["subseconds"], small["precision"].integer);
  if (months != static_cast<int32_t>(months) || time != static_cast<int64_t>(time))
    malformed("an interval is too long");
  return static_cast<Int128>(static_cast<UInt128>(time) << 64 |
                             UInt128{static_cast<uint32_t>(small["days"].integer)} << 32 |
                             static_cast<uint32_t>(months));
}

UInt128 sixteenBytes(const Message& bytes, std::string_view what) {
  UInt128 bits = 0;
  if (bytes.text.size() != sizeof bits) malformed("a ", what, " needs 16 bytes");
  std::memcpy(&bits, bytes.text.data(), sizeof bits);
  return bits;
}

Scalar scalarOf(const Message& value, const Type& type) {
  const bool isWrapped = value.field->kind == FieldSchema::Kind::Message;
  if (type.isFloating()) return value.real();
  if (type.isString()) return isWrapped ? value["value"].text : value.text;
  if (type == TypeId::Interval) return intervalBits(value);
  if (type == TypeId::Uuid)
    return static_cast<Int128>(reverseBytes(sixteenBytes(value, "UUID"))) ^ kInt128Min;
  if (type.id() == TypeId::Decimal)
    return static_cast<Int128>(sixteenBytes(value["value"], "decimal"));
  if (type == TypeId::Time || type == TypeId::TimestampTz) {
    if (isWrapped) return microseconds(value["value"], value["precision"].integer);
  }
  const Int128 integer = isWrapped ? value["value"].integer : value.integer;
  // An unsigned integer comes in the bits of a signed one.
  return type.isInteger() && type.range().min == 0 ? integer & type.range().max : integer;
}

const Type& requireKnown(const Type& type) {
  if (type.id() == TypeId::Other) refuse("type ", type.name());
  return type;
}

size_t depthOf(const Type& type) {
  size_t depth = 0;
  if (type.isNested()) {
    for (const Field& member : type.members()) depth = std::max(depth, depthOf(member.type) + 1);
  }
  return depth;
}

Type limited(const Type& type) {
  if (depthOf(type) > kMaxTypeDepth) refuse("types that nest more than ", kMaxTypeDepth, " deep");
  return type;
}

}  // namespace

Declarations::Declarations(const Message& plan)
    : isDataFusion_(plan["version"]["producer"].text == "datafusion") {
  for (const Message& each : plan.all("extension_urns"))
    urns_[each["extension_urn_anchor"].integer] = each["urn"].text;
  for (const Message& each : plan.all("extension_uris"))
    uris_[each["extension_uri_anchor"].integer] = each["uri"].text;
  for (const Message& each : plan.all("parameter_bindings"))
    bindings_[each["parameter_anchor"].integer] = &each.require("value");
  for (const Message& each : plan.all("extensions")) {
    const Message& entry = each.choice();
    if (entry.name() == "extension_function") {
      if (!functions_.emplace(entry["function_anchor"].integer, &entry).second)
        malformed("two functions have the anchor ", entry["function_anchor"].integer);
    } else if (entry.name() == "extension_type") {
      types_[entry["type_anchor"].integer] = entry["name"].text;
    } else {
      variations_[entry["type_variation_anchor"].integer] = entry["name"].text;
    }
  }
}

std::string Declarations::functionName(const Message& reference) const {
  const auto found = functions_.find(reference.integer);
  if (found == functions_.end()) malformed("no function has the anchor ", reference.integer);
  const Message& function = *found->second;
  const std::string& signature = function["name"].text;
  const auto urn = urns_.find(function["extension_urn_reference"].integer);
  const auto uri = uris_.find(function["extension_uri_reference"].integer);
  if (urn != urns_.end()) {
    if (!urn->second.starts_with("extension:io.substrait:"))
      refuse("function ", signature, " of ", urn->second);
  } else if (uri != uris_.end()) {
    const std::string file = uri->second.substr(uri->second.rfind('/') + 1);
    if (!file.empty() && !file.starts_with("functions_"))
      refuse("function ", signature, " of ", uri->second);
  }
  return lowerCase(signature.substr(0, signature.find(':')));
}

Type Declarations::varied(const Type& type, int64_t variation) const {
  using enum TypeId;
  if (variation == 0 || type.id() == Other) return type;
  if (isDataFusion_) {
    // It declares none. Most of them are only other layouts of Arrow's.
    static const std::map<TypeId, TypeId> kUnsigned{
        {Int8, UInt8}, {Int16, UInt16}, {Int32, UInt32}, {Int64, UInt64}};
    if (type.isInteger() && variation == 1) return kUnsigned.at(type.id());
    if (type == Varchar || type == Blob || type == Time || type.id() == List) return type;
    if (type.id() == Map && variation == 1) return type.element().itemType(1);  // A dictionary.
  }
  const auto name = variations_.find(variation);
  return Type::other(concat(type.name(), " in the variation ",
                            name != variations_.end() ? name->second : concat(variation)));
}

Type Declarations::typeOfKind(const Message& kind, Names* names) const {
  std::optional<Type> type = plainType(kind.name());
  if (!type) type = preciseType(kind);
  if (kind.name() == "list" || kind.name() == "empty_list") {
    type = Type::list(anyType(kind.require("type"), names));
  } else if (kind.name() == "map" || kind.name() == "empty_map") {
    const Type key = anyType(kind.require("key"), names);
    type = Type::map(key, anyType(kind.require("value"), names));
  } else if (kind.name() == "struct") {
    std::vector<Field> members;
    for (const Message& member : kind.all("types")) {
      std::string name = names != nullptr ? takeName(*names) : "";
      members.push_back({std::move(name), anyType(member, names)});
    }
    type = Type::structure(std::move(members));
  } else if (kind.name() == "user_defined") {
    const auto name = types_.find(kind["type_reference"].integer);
    if (name == types_.end()) malformed("no type has the anchor ", kind["type_reference"].integer);
    type = isDataFusion_ && name->second == "null" ? TypeId::Int32 : Type::other(name->second);
  }
  return limited(varied(type.value_or(Type::other(std::string(kind.name()))),
                        kind["type_variation_reference"].integer));
}

Type Declarations::anyType(const Message& type, Names* names) const {
  return typeOfKind(type.choice(), names);
}

Type Declarations::type(const Message& type) const { return requireKnown(anyType(type)); }

ExprPtr Declarations::constant(const Message& literal) const {
  const Message& value = literal.choice();
  if (value.name() == "null") return kiln::literal({}, type(value));
  if (value.name().starts_with("empty_"))
    return kiln::literal("", requireKnown(typeOfKind(value, nullptr)));
  std::optional<Type> base = plainType(value.name());
  if (!base) base = preciseType(value);
  if (!base) return nestedConstant(value);
  const Type type = requireKnown(varied(*base, literal["type_variation_reference"].integer));
  Scalar scalar = scalarOf(value, type);
  if (const auto* integer = std::get_if<Int128>(&scalar);
      integer != nullptr && !type.range().contains(*integer))
    malformed("a literal is out of the range of ", type.name());
  return kiln::literal(std::move(scalar), type);
}

ExprPtr Declarations::nestedConstant(const Message& value) const {
  if (value.name() == "user_defined") refuse("literals of a user-defined type");
  std::vector<Field> types;
  std::vector<Scalar> items;
  for (const Message& each : value.fields) {
    const bool isEntry = value.name() == "map";
    if (isEntry && (!each["key"] || !each["value"]))
      malformed("a map's entry lacks a key or a value");
    const ExprPtr item = isEntry ? nestedConstant(each) : constant(each);
    types.push_back({"", item->type});
    items.push_back(item->value);
  }
  if (items.empty()) malformed("a ", value.name(), " literal has no values");
  Type type = Type::structure(types);
  if (value.name() == "list" || value.name() == "map") {
    const Type& first = types[0].type;
    if (std::ranges::count(types, types[0]) != std::ssize(types))
      malformed("a ", value.name(), " literal has values of different types");
    type = value.name() == "list" ? Type::list(first)
                                  : Type::map(first.itemType(0), first.itemType(1));
  }
  return literal(packScalars(items, limited(type)), type);
}

ExprPtr Declarations::boundValue(int64_t parameter) const {
  const auto found = bindings_.find(parameter);
  return found == bindings_.end() ? nullptr : constant(*found->second);
}

std::string takeName(Declarations::Names& names) {
  if (names.empty()) malformed("there are fewer names than fields");
  return std::exchange(names, names.subspan(1))[0].text;
}

Type withNames(const Type& type, Declarations::Names* names) {
  if (type.id() == TypeId::List) return Type::list(withNames(type.element(), names));
  if (type.id() == TypeId::Map) {
    const Type key = withNames(type.element().itemType(0), names);
    return Type::map(key, withNames(type.element().itemType(1), names));
  }
  if (type.id() != TypeId::Struct) return type;
  std::vector<Field> members;
  for (const Field& member : type.members()) {
    std::string name = names != nullptr ? takeName(*names) : "";
    members.push_back({std::move(name), withNames(member.type, names)});
  }
  return Type::structure(std::move(members));
}

}  // namespace kiln::substrait
