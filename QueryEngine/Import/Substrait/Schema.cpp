#include "QueryEngine/Import/Substrait/Schema.h"

#include <cctype>

#include "QueryEngine/Import/Substrait/Wire.h"

namespace kiln {

std::string_view substraitDescriptors();

namespace substrait {
namespace {

using Kind = FieldSchema::Kind;

/// Fields that Substrait has since removed, and that producers still write.
struct FormerField {
  std::string_view message;
  const char* name;
  uint64_t number;
  Kind kind;
  std::string_view type = "";
  bool repeats = false;
  int oneof = -1;
};

constexpr FormerField kFormerFields[] = {
    {"Plan", "extension_uris", 1, Kind::Message, "SimpleExtensionURI", true},
    {"SimpleExtensionURI", "extension_uri_anchor", 1, Kind::UInt32},
    {"SimpleExtensionURI", "uri", 2, Kind::String},
    {"extensions.SimpleExtensionDeclaration.ExtensionType", "extension_uri_reference", 1,
     Kind::UInt32},
    {"extensions.SimpleExtensionDeclaration.ExtensionTypeVariation", "extension_uri_reference", 1,
     Kind::UInt32},
    {"extensions.SimpleExtensionDeclaration.ExtensionFunction", "extension_uri_reference", 1,
     Kind::UInt32},
    {"Type", "timestamp", 14, Kind::Message, "Type.Date", false, 0},
    {"Type", "time", 17, Kind::Message, "Type.Date", false, 0},
    {"Type", "timestamp_tz", 29, Kind::Message, "Type.Date", false, 0},
    {"Expression.Literal", "timestamp", 14, Kind::Int64, "", false, 0},
    {"Expression.Literal", "time", 17, Kind::Int64, "", false, 0},
    {"Expression.Literal", "timestamp_tz", 27, Kind::Int64, "", false, 0},
    {"Expression.Literal.IntervalDayToSecond", "microseconds", 3, Kind::Int32},
    {"Expression.ScalarFunction", "args", 2, Kind::Message, "Expression", true},
    {"Expression.WindowFunction", "args", 8, Kind::Message, "Expression", true},
    {"AggregateFunction", "args", 2, Kind::Message, "Expression", true},
    {"ReadRel.VirtualTable", "values", 1, Kind::Message, "Expression.Literal.Struct", true},
    {"FetchRel", "offset", 3, Kind::Int64},
    {"FetchRel", "count", 4, Kind::Int64},
    {"AggregateRel.Grouping", "grouping_expressions", 1, Kind::Message, "Expression", true}};

/// The fields of one message of descriptor.proto, by their numbers.
class Descriptor {
 public:
  explicit Descriptor(std::string_view bytes) {
    while (!bytes.empty()) {
      const WireField field = takeField(bytes);
      fields_[field.number].push_back(field);
    }
  }

  const std::vector<WireField>& all(uint64_t number) { return fields_[number]; }
  WireField operator[](uint64_t number) {
    return all(number).empty() ? WireField() : all(number)[0];
  }

 private:
  std::map<uint64_t, std::vector<WireField>> fields_;
};

class Schemas {
 public:
  Schemas() {
    for (std::string_view rest = substraitDescriptors(); !rest.empty();) {
      Descriptor file(takeBytes(rest, takeFixed(rest, 4)));
      const std::string package = concat('.', file[2].bytes);
      for (const WireField& message : file.all(4)) addMessage(package, Descriptor(message.bytes));
      for (const WireField& values : file.all(5)) addEnum(package, Descriptor(values.bytes));
    }
    for (const auto& [message, name, number, kind, type, repeats, oneof] : kFormerFields) {
      addField(own(message), {name, number, kind, &own(type), repeats, oneof});
    }
    own("RelCommon.Hint").isSkipped = true;
    plan = {.name = "plan", .type = &own("Plan")};
  }

  FieldSchema plan;

 private:
  TypeSchema& named(const std::string& name) {
    return types_.try_emplace(name, name.substr(name.rfind('.') + 1)).first->second;
  }
  TypeSchema& own(std::string_view name) { return named(concat(".substrait.", name)); }

  static void addField(TypeSchema& message, FieldSchema field) {
    bool startsWord = false;
    for (const char c : field.name) {
      if (c != '_') field.jsonName += startsWord ? static_cast<char>(std::toupper(c)) : c;
      startsWord = c == '_';
    }
    message.isSkipped = false;
    message.fields.push_back(std::move(field));
  }

  void addMessage(const std::string& scope, Descriptor message) {
    constexpr uint64_t kRepeated = 3;
    const std::string name = concat(scope, '.', message[1].bytes);
    named(name).isSkipped = false;
    for (const WireField& each : message.all(2)) {
      Descriptor field(each.bytes);
      addField(named(name), {.name = std::string(field[1].bytes),
                             .number = field[3].bits,
                             .kind = static_cast<Kind>(field[5].bits),
                             .type = &named(std::string(field[6].bytes)),
                             .repeats = field[4].bits == kRepeated,
                             .oneof = field.all(9).empty() ? -1 : static_cast<int>(field[9].bits)});
    }
    for (const WireField& inner : message.all(3)) addMessage(name, Descriptor(inner.bytes));
    for (const WireField& values : message.all(4)) addEnum(name, Descriptor(values.bytes));
  }

  void addEnum(const std::string& scope, Descriptor values) {
    TypeSchema& type = named(concat(scope, '.', values[1].bytes));
    for (const WireField& each : values.all(2)) {
      Descriptor value(each.bytes);
      type.enumerators.emplace(value[2].bits, value[1].bytes);
    }
  }

  std::map<std::string, TypeSchema> types_;
};

}  // namespace

const FieldSchema& planSchema() {
  static const auto* const kSchemas = new Schemas();  // A thread may still read a plan at exit.
  return kSchemas->plan;
}

}  // namespace substrait
}  // namespace kiln
