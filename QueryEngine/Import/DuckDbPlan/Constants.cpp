#include "QueryEngine/Import/DuckDbPlan/Constants.h"

#include "QueryEngine/Plan/TypeNames.h"
#include "Shared/Packed.h"
#include "Shared/Text.h"

namespace kiln {
namespace {

// NOLINTBEGIN(misc-no-recursion): bounded by the depth of the JSON.

Type plainType(std::string_view id) {
  // DuckDB's type for a bare NULL becomes INTEGER wherever it can be seen.
  if (id == "NULL") return TypeId::Int32;
  if (id == "TIMESTAMP_SEC") return TypeId::TimestampS;
  return findType(id).value_or(Type::other(std::string(id)));
}

Type structType(const Json& info) {
  std::vector<Field> members;
  for (const Json& each : listAt(info, "child_types")) {
    members.push_back({std::string(textAt(each, "first")), translateType(member(each, "second"))});
  }
  return Type::structure(std::move(members));
}

Type listType(std::string_view id, const Json& info) {
  const Type element = translateType(member(info, "child_type"));
  if (id == "LIST") return Type::list(element);
  if (id == "ARRAY") return Type::array(element, static_cast<uint32_t>(unsignedAt(info, "size")));
  return element.id() == TypeId::Struct ? Type::map(element.itemType(0), element.itemType(1))
                                        : Type::other(concat("MAP of ", element.name()));
}

Int128 translateInteger(const Json& value) {
  if (value.is_bool()) return value.get_bool() ? 1 : 0;
  if (value.is_uint64()) return value.get_uint64();
  if (!value.is_object()) return signedOf(value);
  return static_cast<Int128>(UInt128{unsignedAt(value, "upper")} << 64 |
                             unsignedAt(value, "lower"));
}

Int128 translateInterval(const Json& value) {
  const auto months = static_cast<uint32_t>(unsignedAt(value, "months"));
  const auto days = static_cast<uint32_t>(unsignedAt(value, "days"));
  return static_cast<Int128>(UInt128{unsignedAt(value, "micros")} << 64 | UInt128{days} << 32 |
                             months);
}

/// Of text such as 'a\x00'.
std::string blobOf(std::string_view text) {
  std::string bytes;
  for (size_t i = 0; i < text.size(); ++i) {
    const bool isEscape = text[i] == '\\';
    bytes += isEscape
                 ? static_cast<char>(std::stoi(std::string(text.substr(i + 2, 2)), nullptr, 16))
                 : text[i];
    i += isEscape ? 3 : 0;
  }
  return bytes;
}

Scalar scalarOf(const Json& value, const Type& type) {
  if (flagAt(value, "is_null")) return {};
  if (type.id() == TypeId::Opaque) unsupported(concat("constants of type ", type.name()));
  const Json& content = member(value, "value");
  if (type.isText()) return std::string(textOf(content));
  if (type == TypeId::Blob) return blobOf(textOf(content));
  if (type.isNested()) {
    std::vector<Scalar> items;
    for (const Json& item : listAt(content, "children")) {
      items.push_back(scalarOf(item, type.itemType(items.size())));
    }
    return packScalars(items, type);
  }
  if (type.isFloating()) {
    return content.is_double() ? content.get_double()
                               : static_cast<double>(translateInteger(content));
  }
  return type == TypeId::Interval ? translateInterval(content) : translateInteger(content);
}

}  // namespace

Type translateType(const Json& type) {
  const std::string_view id = textAt(type, "id");
  const Json* info = findMember(type, "type_info");
  if (info == nullptr) return plainType(id);
  if (id == "ENUM") {
    std::vector<std::string> labels;
    for (const Json& label : listAt(*info, "values")) labels.emplace_back(textOf(label));
    return Type::enumeration(std::move(labels));
  }
  if (const std::string_view alias = textAt(*info, "alias"); !alias.empty()) {
    return alias == "JSON" && id == "VARCHAR" ? TypeId::Json : Type::other(std::string(alias));
  }
  if (id == "STRUCT") return structType(*info);
  if (id == "LIST" || id == "ARRAY" || id == "MAP") return listType(id, *info);
  if (id == "DECIMAL") {
    return Type::decimal(static_cast<int>(unsignedAt(*info, "width")),
                         static_cast<int>(unsignedAt(*info, "scale")));
  }
  const Json* collation = findMember(*info, "collation");
  if (collation != nullptr && !textOf(*collation).empty()) {
    return Type::other(concat("VARCHAR COLLATE ", textOf(*collation)));
  }
  return plainType(id);
}

ExprPtr translateConstant(const Json& value) {
  const Type type = translateType(member(value, "type"));
  if (type.id() == TypeId::Other) unsupported(concat("constants of type ", type.name()));
  return literal(scalarOf(value, type), type);
}

// NOLINTEND(misc-no-recursion)

}  // namespace kiln
