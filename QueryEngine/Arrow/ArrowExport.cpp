#include "QueryEngine/Arrow/ArrowExport.h"

#include <array>
#include <cstring>
#include <string>
#include <string_view>
#include <utility>

#include "Shared/Text.h"
#include "kiln/Error.h"

namespace kiln {
namespace {

/// What a schema or an array points to. A consumer may move a child out and release it later, so
/// each node owns only its own parts.
template <typename Struct>
struct Node {
  std::vector<Owned<Struct>> children;
  std::vector<Struct*> childPointers;
  Owned<Struct> dictionary;
};

struct SchemaNode : Node<ArrowSchema> {
  std::string format;
  std::string name;
  std::string metadata;
};

struct ArrayNode : Node<ArrowArray> {
  std::vector<const void*> buffers;
  std::shared_ptr<void> owner;
};

template <typename Struct, typename Parts>
Owned<Struct> adopt(Struct value, std::unique_ptr<Parts> node) {
  for (Owned<Struct>& child : node->children) node->childPointers.push_back(child.get());
  value.n_children = static_cast<int64_t>(node->children.size());
  value.children = node->childPointers.data();
  value.dictionary = node->dictionary ? node->dictionary.get() : nullptr;
  value.private_data = node.release();
  value.release = [](Struct* self) {
    delete static_cast<Parts*>(self->private_data);
    self->release = nullptr;
  };
  return Owned<Struct>(&value);
}

Owned<ArrowSchema> finish(std::unique_ptr<SchemaNode> node) {
  const ArrowSchema schema{.format = node->format.c_str(),
                           .name = node->name.c_str(),
                           .metadata = node->metadata.empty() ? nullptr : node->metadata.data(),
                           .flags = node->format == "+s" ? 0 : ARROW_FLAG_NULLABLE};
  return adopt(schema, std::move(node));
}

Owned<ArrowArray> finish(std::unique_ptr<ArrayNode> node, int64_t rows, int64_t nulls) {
  const ArrowArray array{.length = rows,
                         .null_count = nulls,
                         .n_buffers = static_cast<int64_t>(node->buffers.size()),
                         .buffers = node->buffers.data()};
  return adopt(array, std::move(node));
}

std::string formatOf(const Type& type) {
  // In the order of TypeId.
  static constexpr std::array kFormats{
      "b", "c",   "s",   "i",    "l",    "w:16", "C",    "S",       "I",   "L", "f", "g",
      "",  "tdD", "ttu", "tss:", "tsm:", "tsu:", "tsn:", "tsu:UTC", "tin", "",  "u"};
  switch (type.id()) {
    case TypeId::Decimal:
      return concat("d:", type.precision(), ',', type.scale());
    case TypeId::Enum:
      return arrowWidth(type) == 1 ? "C" : (arrowWidth(type) == 2 ? "S" : "I");
    case TypeId::Other:
      throw UnsupportedError(concat("Kiln cannot return the type ", type.name()));
    default:
      return kFormats.at(static_cast<size_t>(type.id()));
  }
}

std::string hugeintMetadata() {
  std::string metadata;
  const auto addCount = [&metadata](size_t count) {
    const auto word = static_cast<int32_t>(count);
    metadata.append(reinterpret_cast<const char*>(&word), sizeof(word));
  };
  addCount(2);
  for (const std::string_view text :
       {"ARROW:extension:name", "arrow.opaque", "ARROW:extension:metadata",
        R"({"type_name":"hugeint","vendor_name":"DuckDB"})"}) {
    addCount(text.size());
    metadata += text;
  }
  return metadata;
}

Owned<ArrowSchema> fieldSchema(const Field& field) {
  auto node = std::make_unique<SchemaNode>();
  node->format = formatOf(field.type);
  node->name = field.name;
  if (field.type.id() == TypeId::Int128) node->metadata = hugeintMetadata();
  if (field.type.id() == TypeId::Enum) node->dictionary = fieldSchema({"", TypeId::Varchar});
  return finish(std::move(node));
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

Owned<ArrowSchema> arrowSchema(std::span<const Field> fields) {
  auto node = std::make_unique<SchemaNode>();
  node->format = "+s";
  for (const Field& field : fields) node->children.push_back(fieldSchema(field));
  return finish(std::move(node));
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
      return 16;
    case TypeId::Enum:
      return type.labels().size() <= UINT8_MAX ? 1 : (type.labels().size() <= UINT16_MAX ? 2 : 4);
    default:
      return 8;
  }
}

Owned<ArrowArray> arrowColumn(const Type& type, int64_t rows, int64_t nulls,
                              std::vector<const void*> buffers, std::shared_ptr<void> owner) {
  auto node = std::make_unique<ArrayNode>();
  node->buffers = std::move(buffers);
  node->owner = std::move(owner);
  if (type.id() == TypeId::Enum) node->dictionary = labelArray(type.labels());
  return finish(std::move(node), rows, nulls);
}

Owned<ArrowArray> arrowBatch(int64_t rows, std::vector<Owned<ArrowArray>> columns) {
  auto node = std::make_unique<ArrayNode>();
  node->buffers = {nullptr};
  node->children = std::move(columns);
  return finish(std::move(node), rows, 0);
}

}  // namespace kiln
