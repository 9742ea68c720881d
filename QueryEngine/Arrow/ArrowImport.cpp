#include "QueryEngine/Arrow/ArrowImport.h"

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <unordered_set>
#include <utility>

#include "QueryEngine/Arrow/ArrowExport.h"
#include "QueryEngine/Arrow/ArrowView.h"
#include "Shared/Limits.h"
#include "Shared/Text.h"
#include "kiln/Error.h"

// NOLINTBEGIN(misc-no-recursion): types nest.

namespace kiln {
namespace {

using Layout = ArrowFormat::Layout;

/// By ArrowTimeUnit.
constexpr std::array<int64_t, 4> kUnitNanos{1'000'000'000, 1'000'000, 1'000, 1};
constexpr std::array kTimestamps{TypeId::TimestampS, TypeId::TimestampMs, TypeId::Timestamp,
                                 TypeId::TimestampNs};

struct PlainFormat {
  ArrowType arrow;
  TypeId type;
  Layout layout;
  int64_t unitNanos = 0;
};

constexpr auto kPlainFormats = std::to_array<PlainFormat>({
    {NANOARROW_TYPE_NA, TypeId::Int32, Layout::Null},
    {NANOARROW_TYPE_BOOL, TypeId::Boolean, Layout::Bits},
    {NANOARROW_TYPE_INT8, TypeId::Int8, Layout::Signed},
    {NANOARROW_TYPE_INT16, TypeId::Int16, Layout::Signed},
    {NANOARROW_TYPE_INT32, TypeId::Int32, Layout::Signed},
    {NANOARROW_TYPE_INT64, TypeId::Int64, Layout::Signed},
    {NANOARROW_TYPE_UINT8, TypeId::UInt8, Layout::Unsigned},
    {NANOARROW_TYPE_UINT16, TypeId::UInt16, Layout::Unsigned},
    {NANOARROW_TYPE_UINT32, TypeId::UInt32, Layout::Unsigned},
    {NANOARROW_TYPE_UINT64, TypeId::UInt64, Layout::Unsigned},
    {NANOARROW_TYPE_FLOAT, TypeId::Float, Layout::Floating},
    {NANOARROW_TYPE_DOUBLE, TypeId::Double, Layout::Floating},
    {NANOARROW_TYPE_STRING, TypeId::Varchar, Layout::Offsets},
    {NANOARROW_TYPE_LARGE_STRING, TypeId::Varchar, Layout::Offsets},
    {NANOARROW_TYPE_STRING_VIEW, TypeId::Varchar, Layout::Views},
    {NANOARROW_TYPE_BINARY, TypeId::Blob, Layout::Offsets},
    {NANOARROW_TYPE_LARGE_BINARY, TypeId::Blob, Layout::Offsets},
    {NANOARROW_TYPE_BINARY_VIEW, TypeId::Blob, Layout::Views},
    {NANOARROW_TYPE_FIXED_SIZE_BINARY, TypeId::Blob, Layout::FixedBytes},
    {NANOARROW_TYPE_DATE32, TypeId::Date, Layout::Signed, 86'400 * kUnitNanos[0]},
    {NANOARROW_TYPE_DATE64, TypeId::Date, Layout::Signed, kUnitNanos[1]},
    {NANOARROW_TYPE_INTERVAL_MONTHS, TypeId::Interval, Layout::Months},
    {NANOARROW_TYPE_INTERVAL_DAY_TIME, TypeId::Interval, Layout::DayMillis},
    {NANOARROW_TYPE_INTERVAL_MONTH_DAY_NANO, TypeId::Interval, Layout::MonthDayNanos},
});

ArrowFormat parse(const ArrowSchema* schema, int depth);

ArrowFormat other(std::string sqlName) { return {.type = Type::other(std::move(sqlName))}; }

std::string nameOf(const ArrowSchema* schema) {
  return schema != nullptr && schema->name != nullptr ? schema->name : "";
}

/// An extension that is not known here is read as the type that stores it, as Arrow prescribes.
std::optional<ArrowFormat> parseExtension(const ArrowSchemaView& view, const ArrowFormat& storage) {
  const auto stored = [&](const Type& type, bool fits) {
    return fits ? ArrowFormat{type, storage.layout, storage.width} : other(type.name());
  };
  const auto opaque = [&](const char* name) {
    const Type type = Type::opaque(name);
    return stored(type, storage.type == TypeId::Blob && arrowWidth(type) == view.fixed_size);
  };
  const std::string_view name = textOf(view.extension_name);
  if (name == "arrow.bool8" && view.type == NANOARROW_TYPE_INT8) {
    return ArrowFormat{TypeId::Boolean, Layout::Signed, 1};
  }
  if (name == "arrow.uuid")
    return view.fixed_size == 16 && storage.type == TypeId::Blob
               ? ArrowFormat{TypeId::Uuid, Layout::Uuid, 16}
               : other("UUID");
  if (name == "arrow.json") return stored(TypeId::Json, storage.type.isText());
  if (name == "geoarrow.wkb") return other("GEOMETRY");
  // A period is stored as a count that means nothing without its unit.
  if (name == "pandas.period" || name == "kiln.refused") return other("UNKNOWN");

  const auto mentions = [&](std::string_view word) {
    return textOf(view.extension_metadata).find(concat('"', word, '"')) != std::string_view::npos;
  };
  if (name != "arrow.opaque" || !mentions("DuckDB")) return std::nullopt;
  if (view.type == NANOARROW_TYPE_FIXED_SIZE_BINARY && view.fixed_size == 16) {
    if (mentions("hugeint")) return ArrowFormat{TypeId::Int128, Layout::Signed, 16};
    if (mentions("interval")) return ArrowFormat{TypeId::Interval, Layout::MonthDayMicros, 16};
  }
  if (mentions("uhugeint")) return opaque("UHUGEINT");
  if (mentions("time_tz")) return opaque("TIME WITH TIME ZONE");
  if (mentions("bignum")) return opaque("BIGNUM");
  if (mentions("bit")) return opaque("BIT");
  return std::nullopt;
}

ArrowFormat parseDecimal(const ArrowSchemaView& view) {
  const int precision = view.decimal_precision;
  const int scale = view.decimal_scale;
  if (precision < 1) throw InputError("its decimals have no digits");
  if (view.decimal_bitwidth == 256 || precision > 38 || scale < 0 || scale > precision) {
    return other(concat("DECIMAL(", precision, ',', scale, ')'));
  }
  return {Type::decimal(precision, scale), Layout::Signed, view.decimal_bitwidth / 8};
}

ArrowFormat parseNested(const ArrowSchemaView& view, int width, int depth) {
  ArrowFormat format{.layout = Layout::List, .width = width};
  std::vector<Field> members;
  UniqueNames names;
  for (const ArrowSchema* child : std::span(view.schema->children, view.schema->n_children)) {
    format.children.push_back(parse(child, depth + 1));
    members.push_back({names.add(nameOf(child)), format.children.back().type});
  }
  switch (view.type) {
    case NANOARROW_TYPE_LIST_VIEW:
    case NANOARROW_TYPE_LARGE_LIST_VIEW:
      format.layout = Layout::ListView;
      [[fallthrough]];
    case NANOARROW_TYPE_LIST:
    case NANOARROW_TYPE_LARGE_LIST:
      format.type = Type::list(members[0].type);
      break;
    case NANOARROW_TYPE_FIXED_SIZE_LIST:
      format.layout = Layout::FixedList;
      format.width = view.fixed_size;
      format.type = isArraySize(view.fixed_size) ? Type::array(members[0].type, view.fixed_size)
                                                 : Type::list(members[0].type);
      break;
    case NANOARROW_TYPE_STRUCT:
      format.layout = Layout::Struct;
      format.type = Type::structure(std::move(members));
      break;
    case NANOARROW_TYPE_MAP:
      format.type =
          Type::map(format.children[0].children.at(0).type, format.children[0].children.at(1).type);
      break;
    case NANOARROW_TYPE_RUN_END_ENCODED:
      return other(members[1].type.name());
    default:
      return other(
          view.type == NANOARROW_TYPE_HALF_FLOAT
              ? "FLOAT"
              : "UNION" + Type::structure(std::move(members)).name().substr(sizeof "STRUCT" - 1));
  }
  if (format.type.id() == TypeId::Other) format.layout = Layout::Other;
  return format;
}

ArrowFormat parseStorage(const ArrowSchemaView& view, int depth) {
  const auto width = static_cast<int>(view.layout.element_size_bits[1] / 8);
  const auto timed = [&](TypeId type) {
    return ArrowFormat{type, Layout::Signed, width, kUnitNanos.at(view.time_unit)};
  };
  if (view.decimal_bitwidth != 0) return parseDecimal(view);
  const ArrowType type = view.type == NANOARROW_TYPE_DICTIONARY ? view.storage_type : view.type;
  if (type == NANOARROW_TYPE_TIME32 || type == NANOARROW_TYPE_TIME64) return timed(TypeId::Time);
  if (type == NANOARROW_TYPE_DURATION) return timed(TypeId::Interval);
  if (type == NANOARROW_TYPE_TIMESTAMP) {
    return timed(*view.timezone != '\0' ? TypeId::TimestampTz : kTimestamps.at(view.time_unit));
  }
  const auto* plain = std::ranges::find(kPlainFormats, type, &PlainFormat::arrow);
  if (plain == kPlainFormats.end()) return parseNested(view, width, depth);
  return {plain->type, plain->layout, width, plain->unitNanos};
}

ArrowFormat parse(const ArrowSchema* schema, int depth) {
  if (std::cmp_greater(depth, kMaxTypeDepth)) throw InputError("its schema is nested too deeply");
  // A format of a library's own, as Polars has, leaves the other columns readable.
  if (schema != nullptr && schema->format != nullptr && *schema->format == '_') {
    return other("UNKNOWN");
  }
  const ArrowSchemaView view = viewOf(schema);
  ArrowFormat result = parseStorage(view, depth);
  if (auto extension = parseExtension(view, result)) return *std::move(extension);
  if (schema->dictionary != nullptr) {
    result.entries = std::make_shared<ArrowFormat>(parse(schema->dictionary, depth + 1));
    if (result.entries->entries || result.entries->type.isNested())
      return other(result.entries->type.name());
    result.type = result.entries->type;
  }
  return result;
}

template <typename Work>
auto namingColumn(const ArrowSchema* column, const Work& work) {
  try {
    return work();
  } catch (const InputError& error) {
    throw InputError(concat("Cannot read Arrow column \"", nameOf(column), "\": ", error.what()));
  }
}

std::vector<std::string_view> labelsOf(const ArrowSchema& column, const ArrowArray* array) {
  const ArrowView entries(*column.dictionary, array != nullptr ? array->dictionary : nullptr,
                          NANOARROW_VALIDATION_LEVEL_FULL);
  std::vector<std::string_view> labels;
  std::unordered_set<std::string_view> seen;
  for (int64_t i = 0; i < entries->length; ++i) {
    if (ArrowArrayViewIsNull(&*entries, i) != 0) continue;
    const std::string_view label = textOf(ArrowArrayViewGetStringUnsafe(&*entries, i));
    if (label.find('\0') != std::string_view::npos) {
      throw InputError("an ordered category has a zero byte, which an ENUM's label cannot have");
    }
    if (seen.insert(label).second) labels.push_back(label);
  }
  return labels;
}

/// The labels of the longest dictionary, of which each other must be a part, in the same order.
std::vector<std::string> orderedLabels(const ArrowSchema& column,
                                       std::span<const ArrowArray* const> arrays) {
  std::vector<std::vector<std::string_view>> lists(1);
  for (const ArrowArray* array : arrays) {
    if (auto labels = labelsOf(column, array); labels != lists.back()) {
      lists.push_back(std::move(labels));
    }
  }
  const auto& all = *std::ranges::max_element(lists, {}, &std::vector<std::string_view>::size);
  for (const auto& labels : lists) {
    auto place = all.begin();
    for (const std::string_view label : labels) {
      place = std::find(place, all.end(), label);
      if (place == all.end()) {
        throw InputError(concat("its batches disagree on the place of '", label,
                                "' among the ordered categories. Give them one dictionary"));
      }
    }
  }
  return {all.begin(), all.end()};
}

bool hasNanoseconds(const ArrowSchema& column, const ArrowArray* array) {
  const ArrowView times(column, array);
  for (int64_t i = 0; i < times->length; ++i) {
    if (ArrowArrayViewIsNull(&*times, i) == 0 &&
        ArrowArrayViewGetIntUnsafe(&*times, i) % 1000 != 0) {
      return true;
    }
  }
  return false;
}

}  // namespace

std::string UniqueNames::add(const std::string& name) {
  const std::string stem = name.empty() ? concat('v', taken_.size()) : name;
  std::string unique = stem;
  for (int repeat = 1; !taken_.insert(lowerCase(unique)).second; ++repeat) {
    unique = concat(stem, '_', repeat);
  }
  return unique;
}

int64_t unitNanosOf(const Type& type) {
  switch (type.id()) {
    case TypeId::Date:
      return 86'400'000'000'000;
    case TypeId::TimestampS:
      return 1'000'000'000;
    case TypeId::TimestampMs:
      return 1'000'000;
    case TypeId::Time:
    case TypeId::Timestamp:
    case TypeId::TimestampTz:
    case TypeId::Interval:
      return 1'000;
    default:
      return type.id() == TypeId::TimestampNs ? 1 : 0;
  }
}

ArrowFormat arrowFormat(const ArrowSchema& column) {
  return namingColumn(&column, [&] { return parse(&column, 0); });
}

Type arrowType(const ArrowSchema& column) { return arrowFormat(column).type; }

namespace {

bool mayBeEnum(const ArrowSchema& column, const ArrowFormat& format) {
  return format.type.isText() && (column.flags & ARROW_FLAG_DICTIONARY_ORDERED) != 0;
}

/// Polars counts every time of day in nanoseconds, and kernels read those that have none.
bool countsNanos(const ArrowFormat& format) {
  return format.type == TypeId::Time && format.unitNanos == 1;
}

}  // namespace

bool typesDependOnValues(const ArrowSchema& schema) {
  return std::ranges::any_of(std::span(schema.children, schema.n_children),
                             [](const ArrowSchema* column) {
                               const ArrowFormat format = arrowFormat(*column);
                               return mayBeEnum(*column, format) || countsNanos(format);
                             });
}

Type arrowType(const ArrowSchema& column, std::span<const ArrowArray* const> arrays) {
  const ArrowFormat format = arrowFormat(column);
  return namingColumn(&column, [&] {
    if (mayBeEnum(column, format)) {
      auto labels = orderedLabels(column, arrays);
      if (!labels.empty()) return Type::enumeration(std::move(labels));
    }
    const auto isFiner = [&](const ArrowArray* array) { return hasNanoseconds(column, array); };
    return countsNanos(format) && std::ranges::any_of(arrays, isFiner) ? Type::other("TIME_NS")
                                                                       : format.type;
  });
}

std::vector<Field> arrowFields(const ArrowSchema& schema) {
  if (schema.format == nullptr || std::string_view(schema.format) != "+s" ||
      schema.n_children < 0 || (schema.n_children > 0 && schema.children == nullptr)) {
    throw InputError("The Arrow schema of a table must be a struct of its columns");
  }
  std::vector<Field> fields;
  for (const ArrowSchema* column : std::span(schema.children, schema.n_children)) {
    fields.push_back({nameOf(column), namingColumn(column, [&] { return parse(column, 0).type; })});
  }
  return fields;
}

void checkArray(const ArrowSchema& column, const ArrowArray* array, uint64_t rows) {
  if (std::cmp_less(ArrowView(column, array)->length, rows)) {
    throw InputError("its array is shorter than its batch");
  }
}

}  // namespace kiln

// NOLINTEND(misc-no-recursion)
