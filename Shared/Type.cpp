#include "Shared/Type.h"

#include <algorithm>
#include <array>
#include <limits>

#include "Shared/Text.h"
#include "kiln/Error.h"

namespace kiln {
namespace {

template <typename Integer>
constexpr Range rangeOf() {
  return {std::numeric_limits<Integer>::min(), std::numeric_limits<Integer>::max()};
}

std::string quoteLabel(const std::string& label) {
  std::string quoted = "'";
  for (const char c : label) quoted.append(c == '\'' ? 2 : 1, c);
  return quoted + "'";
}

}  // namespace

Type Type::decimal(int precision, int scale) {
  if (precision < 1 || precision > 38 || scale < 0 || scale > precision) {
    throw InputError(concat("DECIMAL(", precision, ',', scale,
                            ") needs 1 to 38 digits, and a scale between 0 and that number"));
  }
  Type type(TypeId::Decimal);
  type.precision_ = static_cast<uint8_t>(precision);
  type.scale_ = static_cast<uint8_t>(scale);
  return type;
}

Type Type::enumeration(std::vector<std::string> labels) {
  Type type(TypeId::Enum);
  type.names_ = std::make_shared<const std::vector<std::string>>(std::move(labels));
  return type;
}

Type Type::other(std::string sqlName) {
  Type type(TypeId::Other);
  type.names_ = std::make_shared<const std::vector<std::string>>(1, std::move(sqlName));
  return type;
}

// NOLINTBEGIN(misc-no-recursion): types nest.

Type Type::nested(TypeId id, std::vector<Field> members, uint32_t size) {
  const bool isLacking = std::ranges::any_of(
      members, [](const Field& member) { return member.type.id() == TypeId::Other; });
  Type type(id);
  type.size_ = size;
  type.members_ = std::make_shared<const std::vector<Field>>(std::move(members));
  return isLacking || type.members().empty() ? other(type.name()) : type;
}

Type Type::list(const Type& element) { return nested(TypeId::List, {{"", element}}); }

Type Type::array(const Type& element, uint32_t size) {
  return nested(TypeId::Array, {{"", element}}, size);
}

Type Type::structure(std::vector<Field> members) {
  return nested(TypeId::Struct, std::move(members));
}

Type Type::map(const Type& key, const Type& value) {
  const Type entry = structure({{"key", key}, {"value", value}});
  if (entry.id() == TypeId::Other)
    return other(concat("MAP(", key.name(), ", ", value.name(), ')'));
  return nested(TypeId::Map, {{"", entry}});
}

Type Type::opaque(std::string sqlName) {
  const bool isCarried = sqlName == "UHUGEINT" || sqlName == "TIME WITH TIME ZONE" ||
                         sqlName == "BIT" || sqlName == "BIGNUM";
  Type type = other(std::move(sqlName));
  if (isCarried) type.id_ = TypeId::Opaque;
  return type;
}

const Type& Type::itemType(size_t position) const {
  return members()[id_ == TypeId::Struct ? position : 0].type;
}

bool Type::contains(FunctionRef<bool(const Type&)> test) const {
  const auto inMember = [&](const Field& member) { return member.type.contains(test); };
  return test(*this) || (members_ && std::ranges::any_of(members(), inMember));
}

bool Type::equalMeansSame() const {
  return !contains([](const Type& part) {
    return part.isFloating() || part.id() == TypeId::Interval || part.id() == TypeId::Opaque;
  });
}

Range Type::range() const {
  switch (id_) {
    case TypeId::Boolean:
      return {0, 1};
    case TypeId::Int8:
      return rangeOf<int8_t>();
    case TypeId::Int16:
      return rangeOf<int16_t>();
    case TypeId::Int32:
    case TypeId::Date:
      return rangeOf<int32_t>();
    case TypeId::UInt8:
      return rangeOf<uint8_t>();
    case TypeId::UInt16:
      return rangeOf<uint16_t>();
    case TypeId::UInt32:
      return rangeOf<uint32_t>();
    case TypeId::UInt64:
      return rangeOf<uint64_t>();
    case TypeId::Decimal:
      return {1 - powerOfTen(precision_), powerOfTen(precision_) - 1};
    case TypeId::Time:
      return {0, 86'400'000'000};
    case TypeId::Enum:
      return {0, static_cast<Int128>(std::max<size_t>(labels().size(), 1) - 1)};
    default:
      return id_ == TypeId::Int64 || isTimestamp() ? rangeOf<int64_t>()
                                                   : Range{kInt128Min, kInt128Max};
  }
}

std::string Type::spell(bool quotesMembers) const {
  static constexpr std::array kNames{
      "BOOLEAN",     "TINYINT",      "SMALLINT",  "INTEGER",      "BIGINT",
      "HUGEINT",     "UTINYINT",     "USMALLINT", "UINTEGER",     "UBIGINT",
      "FLOAT",       "DOUBLE",       "DECIMAL",   "DATE",         "TIME",
      "TIMESTAMP_S", "TIMESTAMP_MS", "TIMESTAMP", "TIMESTAMP_NS", "TIMESTAMP WITH TIME ZONE",
      "INTERVAL",    "ENUM",         "UUID",      "VARCHAR",      "JSON",
      "BLOB",        "LIST",         "ARRAY",     "STRUCT",       "MAP",
      "OPAQUE",      "UNKNOWN"};
  if (id_ == TypeId::Decimal) return concat("DECIMAL(", precision(), ',', scale(), ')');
  if (id_ == TypeId::Enum) return concat("ENUM(", join(labels(), ", ", quoteLabel), ')');
  if (members_) {
    const auto inner = [&](const Type& type) { return type.spell(quotesMembers); };
    const auto member = [&](const Field& each) {
      if (each.name.empty()) return inner(each.type);
      return concat(quotesMembers ? quoteName(each.name) : each.name, ' ', inner(each.type));
    };
    if (id_ == TypeId::Struct) return concat("STRUCT(", join(members(), ", ", member), ')');
    if (id_ != TypeId::Map)
      return concat(inner(element()), '[', size_ != 0 ? std::to_string(size_) : "", ']');
    return concat("MAP(", inner(element().itemType(0)), ", ", inner(element().itemType(1)), ')');
  }
  return names_ ? names_->front() : kNames.at(static_cast<size_t>(id_));
}

bool Type::operator==(const Type& other) const {
  return id_ == other.id_ && precision_ == other.precision_ && scale_ == other.scale_ &&
         (names_ == other.names_ || (names_ && other.names_ && *names_ == *other.names_)) &&
         size_ == other.size_ &&
         (members_ == other.members_ ||
          (members_ && other.members_ && members() == other.members()));
}

// NOLINTEND(misc-no-recursion)

}  // namespace kiln
