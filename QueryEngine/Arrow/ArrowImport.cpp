#include "QueryEngine/Arrow/ArrowImport.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>

#include "Shared/Text.h"
#include "kiln/Error.h"

namespace kiln {
namespace {

using Layout = ArrowFormat::Layout;

constexpr int kMaxDepth = 64;
constexpr int64_t kNano = 1;
constexpr int64_t kMicro = 1'000;
constexpr int64_t kMilli = 1'000'000;
constexpr int64_t kSecond = 1'000'000'000;
constexpr int64_t kDay = 86'400 * kSecond;

struct PlainFormat {
  std::string_view format;
  TypeId type;
  Layout layout;
  int width;
  int64_t unitNanos = 0;
};

constexpr auto kPlainFormats = std::to_array<PlainFormat>({
    {"n", TypeId::Int32, Layout::Null, 0},
    {"b", TypeId::Boolean, Layout::Bits, 0},
    {"c", TypeId::Int8, Layout::Signed, 1},
    {"s", TypeId::Int16, Layout::Signed, 2},
    {"i", TypeId::Int32, Layout::Signed, 4},
    {"l", TypeId::Int64, Layout::Signed, 8},
    {"C", TypeId::UInt8, Layout::Unsigned, 1},
    {"S", TypeId::UInt16, Layout::Unsigned, 2},
    {"I", TypeId::UInt32, Layout::Unsigned, 4},
    {"L", TypeId::UInt64, Layout::Unsigned, 8},
    {"f", TypeId::Float, Layout::Floating, 4},
    {"g", TypeId::Double, Layout::Floating, 8},
    {"u", TypeId::Varchar, Layout::Offsets, 4},
    {"U", TypeId::Varchar, Layout::Offsets, 8},
    {"vu", TypeId::Varchar, Layout::Views, 16},
    {"tdD", TypeId::Date, Layout::Signed, 4, kDay},
    {"tdm", TypeId::Date, Layout::Signed, 8, kMilli},
    {"tts", TypeId::Time, Layout::Signed, 4, kSecond},
    {"ttm", TypeId::Time, Layout::Signed, 4, kMilli},
    {"ttu", TypeId::Time, Layout::Signed, 8, kMicro},
    {"ttn", TypeId::Time, Layout::Signed, 8, kNano},
    {"tss:", TypeId::TimestampS, Layout::Signed, 8, kSecond},
    {"tsm:", TypeId::TimestampMs, Layout::Signed, 8, kMilli},
    {"tsu:", TypeId::Timestamp, Layout::Signed, 8, kMicro},
    {"tsn:", TypeId::TimestampNs, Layout::Signed, 8, kNano},
    {"tDs", TypeId::Interval, Layout::Signed, 8, kSecond},
    {"tDm", TypeId::Interval, Layout::Signed, 8, kMilli},
    {"tDu", TypeId::Interval, Layout::Signed, 8, kMicro},
    {"tDn", TypeId::Interval, Layout::Signed, 8, kNano},
    {"tiM", TypeId::Interval, Layout::Months, 4},
    {"tiD", TypeId::Interval, Layout::DayMillis, 8},
    {"tin", TypeId::Interval, Layout::MonthDayNanos, 16},
});

ArrowFormat parse(const ArrowSchema* schema, int depth);

ArrowFormat other(std::string sqlName) { return {.type = Type::other(std::move(sqlName))}; }

std::string nameOf(const ArrowSchema* schema) {
  return schema != nullptr && schema->name != nullptr ? schema->name : "";
}

void checkNode(const ArrowSchema* schema) {
  if (schema == nullptr || schema->format == nullptr) throw InputError("its schema has no format");
  if (schema->n_children < 0 || (schema->n_children > 0 && schema->children == nullptr)) {
    throw InputError("its schema lacks its children");
  }
}

/// Empty if the key is absent.
std::string_view metadataValue(const ArrowSchema& schema, std::string_view key) {
  const char* cursor = schema.metadata;
  if (cursor == nullptr) return {};
  const auto nextCount = [&cursor] {
    int32_t count = 0;
    std::memcpy(&count, cursor, sizeof(count));
    cursor += sizeof(count);
    if (count < 0) throw InputError("its schema has malformed metadata");
    return static_cast<size_t>(count);
  };
  const auto nextText = [&] {
    const size_t size = nextCount();
    cursor += size;
    return std::string_view(cursor - size, size);
  };
  for (size_t pairs = nextCount(); pairs > 0; --pairs) {
    const std::string_view name = nextText();
    const std::string_view value = nextText();
    if (name == key) return value;
  }
  return {};
}

/// An extension that is not known here is read as the type that stores it, as Arrow prescribes.
std::optional<ArrowFormat> parseExtension(const ArrowSchema& schema) {
  const std::string_view format = schema.format;
  const std::string_view name = metadataValue(schema, "ARROW:extension:name");
  if (name == "arrow.bool8" && format == "c")
    return ArrowFormat{TypeId::Boolean, Layout::Signed, 1};
  if (name == "arrow.uuid") return other("UUID");
  if (name == "arrow.json") return other("JSON");
  if (name == "geoarrow.wkb") return other("GEOMETRY");

  const std::string_view details = metadataValue(schema, "ARROW:extension:metadata");
  const auto mentions = [details](std::string_view word) {
    return details.find(concat('"', word, '"')) != std::string_view::npos;
  };
  if (name != "arrow.opaque" || !mentions("DuckDB")) return std::nullopt;
  if (mentions("hugeint") && format == "w:16")
    return ArrowFormat{TypeId::Int128, Layout::Signed, 16};
  if (mentions("uhugeint")) return other("UHUGEINT");
  if (mentions("time_tz")) return other("TIME WITH TIME ZONE");
  if (mentions("bignum")) return other("BIGNUM");
  if (mentions("bit")) return other("BIT");
  return std::nullopt;
}

/// "d:precision,scale" or "d:precision,scale,bits".
ArrowFormat parseDecimal(std::string_view format) {
  std::array numbers{0, 0, 128};
  size_t count = 0;
  const char* const end = format.data() + format.size();
  const char* separator = format.data() + 1;
  while (separator != end && count < numbers.size() && (count == 0 || *separator == ',')) {
    const auto [next, error] = std::from_chars(separator + 1, end, numbers.at(count));
    if (error != std::errc{}) break;
    separator = next;
    ++count;
  }
  const auto [precision, scale, bits] = numbers;
  if (separator != end || count < 2 || precision < 1 ||
      (bits != 32 && bits != 64 && bits != 128 && bits != 256)) {
    throw InputError(concat("its format '", format, "' is malformed"));
  }
  if (bits == 256 || precision > 38 || scale < 0 || scale > precision) {
    return other(concat("DECIMAL(", precision, ',', scale, ')'));
  }
  return {Type::decimal(precision, scale), Layout::Signed, bits / 8};
}

std::string childType(const ArrowSchema& schema, int64_t child, int depth) {
  if (child >= schema.n_children) throw InputError("its schema lacks a child");
  return parse(schema.children[child], depth + 1).type.name();
}

/// Such as `("a" INTEGER, "b" DATE)`.
std::string memberList(const ArrowSchema& schema, int depth) {
  std::string list = "(";
  for (int64_t i = 0; i < schema.n_children; ++i) {
    list += i == 0 ? "\"" : ", \"";
    for (const char c : nameOf(schema.children[i])) list.append(c == '"' ? 2 : 1, c);
    list += "\" " + childType(schema, i, depth);
  }
  return list + ')';
}

std::string nameOfLackingType(const ArrowSchema& schema, int depth) {
  const std::string_view format = schema.format;
  if (format == "z" || format == "Z" || format == "vz" || format.starts_with("w:")) return "BLOB";
  if (format == "+l" || format == "+L" || format == "+vl" || format == "+vL") {
    return childType(schema, 0, depth) + "[]";
  }
  if (format.starts_with("+w:")) {
    const std::string_view size = format.substr(3);
    if (size.find_first_not_of("0123456789") == std::string_view::npos) {
      return concat(childType(schema, 0, depth), '[', size, ']');
    }
  }
  if (format == "+s") return "STRUCT" + memberList(schema, depth);
  if (format.starts_with("+u")) return "UNION" + memberList(schema, depth);
  if (format == "+r") return childType(schema, 1, depth);
  if (format == "+m" && schema.n_children == 1) {
    const ArrowSchema* entry = schema.children[0];
    checkNode(entry);
    return concat("MAP(", childType(*entry, 0, depth), ", ", childType(*entry, 1, depth), ')');
  }
  return format == "e" ? "FLOAT" : "UNKNOWN";
}

ArrowFormat parseStorage(const ArrowSchema& schema, int depth) {
  const std::string_view format = schema.format;
  if (format.starts_with("d:")) return parseDecimal(format);
  const bool zoned = format.starts_with("ts") && format.size() > 4;
  const auto* plain =
      std::ranges::find(kPlainFormats, zoned ? format.substr(0, 4) : format, &PlainFormat::format);
  if (plain == kPlainFormats.end()) return other(nameOfLackingType(schema, depth));
  return {zoned ? TypeId::TimestampTz : plain->type, plain->layout, plain->width, plain->unitNanos};
}

ArrowFormat parse(const ArrowSchema* schema, int depth) {
  if (depth > kMaxDepth) throw InputError("its schema is nested too deeply");
  checkNode(schema);
  if (auto extension = parseExtension(*schema)) return *std::move(extension);
  ArrowFormat result = parseStorage(*schema, depth);
  if (schema->dictionary != nullptr) {
    if (!result.type.isInteger() || result.layout == Layout::Null) {
      throw InputError("its dictionary's indices are not integers");
    }
    result.entries = std::make_shared<ArrowFormat>(parse(schema->dictionary, depth + 1));
    if (result.entries->entries) return other(result.entries->type.name());
    result.type = result.entries->type;
  }
  return result;
}

ArrowFormat parseColumn(const ArrowSchema* column) {
  try {
    return parse(column, 0);
  } catch (const InputError& error) {
    throw InputError(concat("Arrow column \"", nameOf(column), "\" is malformed: ", error.what()));
  }
}

}  // namespace

ArrowFormat arrowFormat(const ArrowSchema& column) { return parseColumn(&column); }

Type arrowType(const ArrowSchema& column) { return arrowFormat(column).type; }

std::vector<Field> arrowFields(const ArrowSchema& schema) {
  if (schema.format == nullptr || std::string_view(schema.format) != "+s" ||
      schema.n_children < 0 || (schema.n_children > 0 && schema.children == nullptr)) {
    throw InputError("The Arrow schema of a table must be a struct of its columns");
  }
  std::vector<Field> fields;
  fields.reserve(schema.n_children);
  for (int64_t i = 0; i < schema.n_children; ++i) {
    fields.push_back({nameOf(schema.children[i]), parseColumn(schema.children[i]).type});
  }
  return fields;
}

}  // namespace kiln
