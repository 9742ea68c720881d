#include "QueryEngine/Import/Substrait/Message.h"

#include <algorithm>
#include <boost/json/monotonic_resource.hpp>
#include <boost/json/parse.hpp>
#include <charconv>
#include <functional>

#include "QueryEngine/Storage/SegmentEncoder.h"
#include "Shared/Int128.h"

namespace kiln::substrait {
namespace {

using FieldKind = FieldSchema::Kind;

/// Either alphabet, with or without padding.
std::string fromBase64(std::string_view text) {
  constexpr std::string_view kDigits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string bytes;
  uint32_t pending = 0;
  int bits = 0;
  for (const char c : text.substr(0, text.find_last_not_of('=') + 1)) {
    const size_t digit = kDigits.find(c == '-' ? '+' : c == '_' ? '/' : c);
    if (digit == std::string_view::npos) malformed("bytes are not in base64");
    pending = pending << 6 | digit;
    bits += 6;
    if (bits >= 8) bytes += static_cast<char>(pending >> (bits -= 8));
  }
  return bytes;
}

Range rangeOf(FieldKind kind) {
  if (kind == FieldKind::Int64) return {INT64_MIN, INT64_MAX};
  if (kind == FieldKind::UInt64) return {0, UINT64_MAX};
  return kind == FieldKind::UInt32 ? Range{0, UINT32_MAX} : Range{INT32_MIN, INT32_MAX};
}

template <typename Number>
std::optional<Number> parseNumber(std::string_view text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(number)
                                                                  : std::nullopt;
}

class Reader {
 public:
  Message fromBinary(const FieldSchema& field, const WireField& wire, size_t depth) {
    Message value = begin(field, depth);
    if (wire.encoding != encodingOf(field)) wrongValue(field);
    value.integer = static_cast<int64_t>(wire.bits);
    if (field.kind == FieldKind::Float) {
      value.integer =
          std::bit_cast<int64_t, double>(std::bit_cast<float>(static_cast<uint32_t>(wire.bits)));
    } else if (field.kind == FieldKind::Int32 || field.kind == FieldKind::Enum) {
      value.integer = static_cast<int32_t>(wire.bits);
    } else if (field.kind == FieldKind::UInt32) {
      value.integer = static_cast<uint32_t>(wire.bits);
    } else if (field.kind == FieldKind::Bool) {
      value.integer = wire.bits != 0 ? 1 : 0;
    } else if (field.kind == FieldKind::String || field.kind == FieldKind::Bytes) {
      value.text = wire.bytes;
    } else if (field.kind == FieldKind::Message && !field.type->isSkipped) {
      for (std::string_view rest = wire.bytes; !rest.empty();)
        addBinary(value, takeField(rest), depth + 1);
    }
    finish(value);
    return value;
  }

  Message fromJson(const FieldSchema& field, const boost::json::value& json, size_t depth) {
    Message value = begin(field, depth);
    if (field.kind != FieldKind::Message) {
      setScalar(value, json);
    } else if (!json.is_object()) {
      wrongValue(field);
    } else if (!field.type->isSkipped) {
      for (const auto& member : json.get_object())
        addJson(value, member.key(), member.value(), depth + 1);
    }
    finish(value);
    return value;
  }

 private:
  static WireField::Encoding encodingOf(const FieldSchema& field) {
    using enum WireField::Encoding;
    if (field.kind == FieldKind::Double) return Fixed64;
    if (field.kind == FieldKind::Float) return Fixed32;
    const bool isLong = field.kind == FieldKind::String || field.kind == FieldKind::Bytes ||
                        field.kind == FieldKind::Message;
    return isLong ? Bytes : Varint;
  }

  [[noreturn]] static void wrongValue(const FieldSchema& field) {
    malformed("the field ", field.name, " has a value of the wrong kind");
  }

  Message begin(const FieldSchema& field, size_t depth) {
    if (depth > kMaxMessageDepth || ++count_ > kMaxFields) {
      throw InputError(concat("A Substrait plan has at most ", kMaxMessageDepth, " levels and ",
                              kMaxFields, " fields"));
    }
    return {&field};
  }

  void addBinary(Message& parent, WireField wire, size_t depth) {
    const TypeSchema& type = *parent.field->type;
    const auto field = std::ranges::find(type.fields, wire.number, &FieldSchema::number);
    if (field == type.fields.end()) refuse("field number ", wire.number, " of ", type.name);
    const bool isPacked = field->repeats && wire.encoding == WireField::Encoding::Bytes &&
                          encodingOf(*field) == WireField::Encoding::Varint;
    if (!isPacked) return parent.fields.push_back(fromBinary(*field, wire, depth));
    while (!wire.bytes.empty()) {
      parent.fields.push_back(fromBinary(*field, {.bits = takeVarint(wire.bytes)}, depth));
    }
  }

  void addJson(Message& parent, std::string_view key, const boost::json::value& json,
               size_t depth) {
    const TypeSchema& type = *parent.field->type;
    const auto field = std::ranges::find_if(type.fields, [&](const FieldSchema& each) {
      return key == each.jsonName || key == each.name;
    });
    if (field == type.fields.end()) refuse("field \"", key, "\" of ", type.name);
    if (json.is_null()) return;
    if (!field->repeats) return parent.fields.push_back(fromJson(*field, json, depth));
    if (!json.is_array()) wrongValue(*field);
    for (const auto& item : json.get_array())
      parent.fields.push_back(fromJson(*field, item, depth));
  }

  /// A number may also be written as a string, and an enumerator as its number.
  static void setScalar(Message& value, const boost::json::value& json) {
    const FieldSchema& field = *value.field;
    const std::string_view text = json.is_string() ? std::string_view(json.get_string()) : "";
    if (field.kind == FieldKind::String || field.kind == FieldKind::Bytes) {
      if (!json.is_string()) wrongValue(field);
      value.text = field.kind == FieldKind::Bytes ? fromBase64(text) : std::string(text);
    } else if (field.kind == FieldKind::Bool) {
      if (!json.is_bool()) wrongValue(field);
      value.integer = json.get_bool() ? 1 : 0;
    } else if (field.kind == FieldKind::Double || field.kind == FieldKind::Float) {
      const auto real = json.is_number() ? json.to_number<double>() : parseNumber<double>(text);
      if (!real) wrongValue(field);
      value.integer = std::bit_cast<int64_t, double>(
          field.kind == FieldKind::Float ? static_cast<float>(*real) : *real);
    } else if (field.kind == FieldKind::Enum && json.is_string()) {
      const auto& values = field.type->enumerators;
      const auto found =
          std::ranges::find_if(values, [&](const auto& each) { return each.second == text; });
      if (found == values.end()) refuse(field.type->name, ' ', text);
      value.integer = found->first;
    } else {
      std::optional<Int128> whole = parseNumber<int64_t>(text);
      if (!whole) whole = parseNumber<uint64_t>(text);
      if (const auto small = json.try_to_number<int64_t>()) whole = *small;
      if (json.is_uint64()) whole = json.get_uint64();
      if (!whole || !rangeOf(field.kind).contains(*whole)) wrongValue(field);
      value.integer = static_cast<int64_t>(*whole);
    }
  }

  static void finish(Message& value) {
    const FieldSchema& field = *value.field;
    if (field.kind == FieldKind::String) {
      try {
        checkUtf8(value.text);
      } catch (const InputError&) {
        malformed("the field ", field.name, " is not UTF-8");
      }
    } else if (field.kind == FieldKind::Enum && value.integer != 0) {
      const auto& values = field.type->enumerators;
      if (!values.contains(value.integer)) refuse(field.type->name, ' ', value.integer);
      // The first is ENUM_NAME_UNSPECIFIED.
      value.text = values.at(value.integer).substr(values.at(0).rfind('_') + 1);
    }
    std::ranges::stable_sort(value.fields, {},
                             [](const Message& each) { return each.field->number; });
    const FieldSchema* last = nullptr;
    uint64_t oneofs = 0;
    for (const Message& each : value.fields) {
      const uint64_t oneof = each.field->oneof < 0 ? 0 : uint64_t{1} << each.field->oneof;
      if ((each.field == last && !last->repeats) || (oneofs & oneof) != 0) {
        malformed(field.type->name, " has ", each.name(),
                  " twice, or beside a field that excludes it");
      }
      last = each.field;
      oneofs |= oneof;
      // Unlike an optimization, it changes what its owner means.
      if (each.name() == "enhancement") refuse("enhancement in ", field.name);
    }
  }

  size_t count_ = 0;
};

/// A line feed and a brace may also be the tag and the length of a binary plan's first field.
bool isJson(std::string_view plan) {
  const size_t first = plan.find_first_not_of(" \t\r\n");
  return first != std::string_view::npos && plan[first] == '{' &&
         std::ranges::none_of(plan,
                              [](unsigned char c) { return c < '\t' || (c > '\r' && c < ' '); });
}

}  // namespace

std::span<const Message> Message::all(std::string_view name) const {
  const auto first = std::ranges::find(fields, name, &Message::name);
  return {first, std::find_if(first, fields.end(),
                              [&](const Message& each) { return each.field != first->field; })};
}

const Message& Message::operator[](std::string_view name) const {
  static const Message kAbsent;
  const auto found = std::ranges::find(fields, name, &Message::name);
  return found == fields.end() ? kAbsent : *found;
}

const Message& Message::require(std::string_view name) const {
  const Message& found = (*this)[name];
  if (!found) malformed(this->name(), " lacks its ", name);
  return found;
}

const Message& Message::choice() const {
  const auto found =
      std::ranges::find(fields, 0, [](const Message& each) { return each.field->oneof; });
  if (found == fields.end()) malformed(name(), " is empty");
  return *found;
}

size_t Message::position(size_t count, std::string_view things) const {
  if (static_cast<uint64_t>(integer) >= count) {
    malformed("it refers to number ", integer, " of ", count, ' ', things);
  }
  return static_cast<size_t>(integer);
}

std::strong_ordering Message::compare(const Message& other) const {
  const auto own =
      std::tie(field, integer, text) <=> std::tie(other.field, other.integer, other.text);
  if (std::is_neq(own)) return own;
  return std::lexicographical_compare_three_way(fields.begin(), fields.end(), other.fields.begin(),
                                                other.fields.end(), std::mem_fn(&Message::compare));
}

Message readPlan(std::string_view plan) {
  if (plan.size() > kMaxPlanBytes) {
    throw InputError(concat("A Substrait plan has at most ", formatBytes(kMaxPlanBytes)));
  }
  if (!isJson(plan)) {
    return Reader().fromBinary(planSchema(),
                               {.encoding = WireField::Encoding::Bytes, .bytes = plan}, 1);
  }
  boost::json::parse_options options;
  options.max_depth = 2 * kMaxMessageDepth;
  options.numbers = boost::json::number_precision::precise;
  boost::system::error_code error;
  boost::json::monotonic_resource memory;
  const boost::json::value json = boost::json::parse(plan, error, &memory, options);
  if (error) malformed("its JSON cannot be read (", error.message(), ')');
  return Reader().fromJson(planSchema(), json, 1);
}

}  // namespace kiln::substrait
