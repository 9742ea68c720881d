#include "QueryEngine/Arrow/ArrowExport.h"

#include <array>
#include <string>
#include <utility>

#include "QueryEngine/Arrow/ArrowStream.h"
#include "QueryEngine/Arrow/ArrowView.h"
#include "Shared/Text.h"
#include "kiln/Error.h"

namespace kiln {
namespace {

std::string formatOf(const Type& type, std::string_view timeZone) {
  // In the order of TypeId.
  static constexpr std::array kFormats{
      "b",   "c", "s",    "i",   "l",   "w:16", "C",    "S",    "I",    "L",
      "f",   "g", "",     "tdD", "ttu", "tss:", "tsm:", "tsu:", "tsn:", "",
      "tin", "",  "w:16", "u",   "u",   "z",    "+l",   "",     "+s",   "+m"};
  switch (type.id()) {
    case TypeId::Decimal:
      return concat("d:", type.precision(), ',', type.scale());
    case TypeId::TimestampTz:
      return concat("tsu:", timeZone);
    case TypeId::Enum:
      return arrowWidth(type) == 1 ? "C" : (arrowWidth(type) == 2 ? "S" : "I");
    case TypeId::Array:
      return concat("+w:", type.arraySize());
    case TypeId::Opaque:
      return arrowWidth(type) == 0 ? "z" : concat("w:", arrowWidth(type));
    case TypeId::Other:
      throw UnsupportedError(concat("Kiln cannot return the type ", type.name()));
    default:
      return kFormats.at(static_cast<size_t>(type.id()));
  }
}

// NOLINTNEXTLINE(misc-no-recursion): types nest.
void describeField(ArrowSchema& column, const Field& field, std::string_view timeZone) {
  const Type& type = field.type;
  std::string own =
      type == TypeId::Int128 || type.id() == TypeId::Opaque ? lowerCase(type.name()) : "";
  if (own.starts_with("time")) own = "time_tz";
  setFormat(column, formatOf(type, timeZone), own.empty() ? nullptr : own.c_str());
  if (type == TypeId::Uuid || type == TypeId::Json)
    setExtension(column, "arrow." + lowerCase(type.name()));
  if (type.isNested()) {
    checkArrow(ArrowSchemaAllocateChildren(&column, std::ssize(type.members())));
    for (size_t i = 0; i < type.members().size(); ++i) {
      Field member = type.members()[i];
      if (type.id() == TypeId::List) member.name = "l";
      if (type.id() == TypeId::Map) member.name = "entries";
      ArrowSchemaInit(column.children[i]);
      describeField(*column.children[i], member, timeZone);
    }
    if (type.id() == TypeId::Map)
      column.children[0]->flags = column.children[0]->children[0]->flags = 0;
  }
  checkArrow(ArrowSchemaSetName(&column, field.name.c_str()));
  if (field.type.id() == TypeId::Enum) {
    column.flags |= ARROW_FLAG_DICTIONARY_ORDERED;
    checkArrow(ArrowSchemaAllocateDictionary(&column));
    checkArrow(ArrowSchemaInitFromType(column.dictionary, NANOARROW_TYPE_STRING));
    checkArrow(ArrowSchemaSetName(column.dictionary, ""));
  }
}

Owned<ArrowArray> labelArray(const std::vector<std::string>& labels) {
  struct Strings {
    std::vector<int32_t> offsets{0};
    std::string bytes;
  };
  const auto strings = std::make_shared<Strings>();
  for (const std::string& label : labels) {
    strings->bytes += label;
    strings->offsets.push_back(static_cast<int32_t>(strings->bytes.size()));
  }
  return arrowColumn(TypeId::Varchar, static_cast<int64_t>(labels.size()), 0,
                     {nullptr, strings->offsets.data(), strings->bytes.data()}, strings);
}

}  // namespace

Owned<ArrowSchema> arrowSchema(std::span<const Field> fields, std::string_view timeZone) {
  const auto owner = std::make_shared<Owned<ArrowSchema>>();
  ArrowSchema* schema = owner->get();
  ArrowSchemaInit(schema);
  schema->flags = 0;
  checkArrow(ArrowSchemaSetName(schema, ""));
  checkArrow(ArrowSchemaSetTypeStruct(schema, std::ssize(fields)));
  for (size_t i = 0; i < fields.size(); ++i)
    describeField(*schema->children[i], fields[i], timeZone);
  return borrow(*schema, owner);
}

int arrowWidth(const Type& type) {
  switch (type.id()) {
    case TypeId::Boolean:
    case TypeId::Int8:
    case TypeId::UInt8:
      return 1;
    case TypeId::Int16:
    case TypeId::UInt16:
      return 2;
    case TypeId::Int32:
    case TypeId::UInt32:
    case TypeId::Float:
    case TypeId::Date:
      return 4;
    case TypeId::Int128:
    case TypeId::Decimal:
    case TypeId::Interval:
    case TypeId::Uuid:
      return 16;
    case TypeId::Opaque:
      return type.name() == "UHUGEINT" ? 16 : (type.name().starts_with("TIME") ? 8 : 0);
    case TypeId::Enum:
      return type.labels().size() <= UINT8_MAX ? 1 : (type.labels().size() <= UINT16_MAX ? 2 : 4);
    default:
      return type.isString() ? 0 : 8;
  }
}

Owned<ArrowArray> arrowArray(int64_t rows, int64_t nulls, ArrayParts parts) {
  struct Node : ArrayParts {
    std::vector<ArrowArray*> pointers;
  };
  auto node = std::make_unique<Node>(Node{std::move(parts)});
  for (Owned<ArrowArray>& child : node->children) node->pointers.push_back(child.get());
  ArrowArray array{.length = rows,
                   .null_count = nulls,
                   .n_buffers = std::ssize(node->buffers),
                   .n_children = std::ssize(node->children),
                   .buffers = node->buffers.data(),
                   .children = node->pointers.data(),
                   .dictionary = node->dictionary ? node->dictionary.get() : nullptr};
  array.private_data = node.release();
  array.release = [](ArrowArray* self) {
    delete static_cast<Node*>(self->private_data);
    self->release = nullptr;
  };
  return Owned<ArrowArray>(&array);
}

Owned<ArrowArray> arrowColumn(const Type& type, int64_t rows, int64_t nulls, ArrayParts parts) {
  if (type.id() == TypeId::Enum) parts.dictionary = labelArray(type.labels());
  return arrowArray(rows, nulls, std::move(parts));
}

Owned<ArrowArray> arrowBatch(int64_t rows, std::vector<Owned<ArrowArray>> columns) {
  return arrowArray(rows, 0, {.buffers = {nullptr}, .children = std::move(columns)});
}

}  // namespace kiln
