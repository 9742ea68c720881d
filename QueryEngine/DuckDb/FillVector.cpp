#include "QueryEngine/DuckDb/FillVector.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <numeric>
#include <ranges>
#include <span>
#include <unordered_map>

#include "QueryEngine/Arrow/ArrowExport.h"
#include "QueryEngine/Arrow/ArrowImport.h"
#include "Shared/Text.h"
#include "kiln/Error.h"

// NOLINTBEGIN(misc-no-recursion): as deep as a type, which `arrowFormat` bounds.

namespace kiln {
namespace {

/// For each row of a vector, its position in an array, before that array's offset; or `kNullRow`.
using Positions = std::vector<int64_t>;
constexpr int64_t kNullRow = INT64_MIN;

ArrowType storageOf(const ArrowSchema& schema, int32_t* fixedSize = nullptr) {
  ArrowSchemaView view{};
  if (ArrowSchemaViewInit(&view, &schema, nullptr) != NANOARROW_OK) {
    return NANOARROW_TYPE_UNINITIALIZED;
  }
  if (fixedSize != nullptr) *fixedSize = view.fixed_size;
  return view.storage_type;
}

/// `DUCKDB_TYPE_INVALID` if SQL lacks it.
duckdb_type leafCode(const Type& type) {
  static constexpr std::array kByTypeId{
      DUCKDB_TYPE_BOOLEAN,      DUCKDB_TYPE_TINYINT,      DUCKDB_TYPE_SMALLINT,
      DUCKDB_TYPE_INTEGER,      DUCKDB_TYPE_BIGINT,       DUCKDB_TYPE_HUGEINT,
      DUCKDB_TYPE_UTINYINT,     DUCKDB_TYPE_USMALLINT,    DUCKDB_TYPE_UINTEGER,
      DUCKDB_TYPE_UBIGINT,      DUCKDB_TYPE_FLOAT,        DUCKDB_TYPE_DOUBLE,
      DUCKDB_TYPE_DECIMAL,      DUCKDB_TYPE_DATE,         DUCKDB_TYPE_TIME,
      DUCKDB_TYPE_TIMESTAMP_S,  DUCKDB_TYPE_TIMESTAMP_MS, DUCKDB_TYPE_TIMESTAMP,
      DUCKDB_TYPE_TIMESTAMP_NS, DUCKDB_TYPE_TIMESTAMP_TZ, DUCKDB_TYPE_INTERVAL,
      DUCKDB_TYPE_ENUM,         DUCKDB_TYPE_UUID,         DUCKDB_TYPE_VARCHAR,
      DUCKDB_TYPE_VARCHAR,      DUCKDB_TYPE_BLOB};
  static const std::unordered_map<std::string, duckdb_type> kByName{
      {"GEOMETRY", DUCKDB_TYPE_BLOB},
      {"UHUGEINT", DUCKDB_TYPE_UHUGEINT},
      {"TIME WITH TIME ZONE", DUCKDB_TYPE_TIME_TZ},
      {"BIGNUM", DUCKDB_TYPE_BIGNUM},
      {"BIT", DUCKDB_TYPE_BIT},
      {"TIME_NS", DUCKDB_TYPE_TIME_NS},
      {"FLOAT", DUCKDB_TYPE_FLOAT}};
  if (type.id() <= TypeId::Blob) return kByTypeId.at(static_cast<size_t>(type.id()));
  const auto found = kByName.find(type.name());
  return found != kByName.end() ? found->second : DUCKDB_TYPE_INVALID;
}

duck::LogicalType leafType(const Type& type) {
  const duckdb_type code = leafCode(type);
  if (code == DUCKDB_TYPE_DECIMAL) {
    return duck::own(DUCK(create_decimal_type)(type.precision(), type.scale()));
  }
  duck::LogicalType leaf = duck::own(
      DUCK(create_logical_type)(code == DUCKDB_TYPE_INVALID ? DUCKDB_TYPE_VARCHAR : code));
  if (type.name() == "JSON") DUCK(logical_type_set_alias)(leaf.get(), "JSON");
  return leaf;
}

duck::LogicalType typeOf(const ArrowSchema& schema) {
  if (schema.dictionary != nullptr) return typeOf(*schema.dictionary);
  const auto child = [&](int64_t i) { return typeOf(*schema.children[i]); };
  int32_t size = 0;
  const ArrowType storage = storageOf(schema, &size);
  if (storage == NANOARROW_TYPE_RUN_END_ENCODED) return child(1);
  if (storage == NANOARROW_TYPE_UNINITIALIZED || schema.n_children == 0) {
    return leafType(arrowType(schema));
  }
  if (storage == NANOARROW_TYPE_MAP) {
    ArrowSchema* const* entry = schema.children[0]->children;
    return duck::own(DUCK(create_map_type)(typeOf(*entry[0]).get(), typeOf(*entry[1]).get()));
  }
  const bool isUnion =
      storage == NANOARROW_TYPE_SPARSE_UNION || storage == NANOARROW_TYPE_DENSE_UNION;
  if (storage != NANOARROW_TYPE_STRUCT && !isUnion) {
    const bool isArray = storage == NANOARROW_TYPE_FIXED_SIZE_LIST && isArraySize(size);
    return duck::own(isArray ? DUCK(create_array_type)(child(0).get(), size)
                             : DUCK(create_list_type)(child(0).get()));
  }
  UniqueNames unique;
  std::vector<std::string> names(schema.n_children);
  std::vector<duck::LogicalType> members;
  std::vector<const char*> namePointers;
  std::vector<duckdb_logical_type> memberPointers;
  for (int64_t i = 0; i < schema.n_children; ++i) {
    const char* name = schema.children[i]->name;
    namePointers.push_back((names[i] = unique.add(name != nullptr ? name : "")).c_str());
    memberPointers.push_back(members.emplace_back(child(i)).get());
  }
  const auto create = isUnion ? DUCK(create_union_type) : DUCK(create_struct_type);
  return duck::own(create(memberPointers.data(), namePointers.data(), members.size()));
}

void require(bool holds, const char* otherwise) {
  if (!holds) throw InputError(otherwise);
}

/// Replaces each position that is not NULL.
template <typename Function>
Positions mapped(Positions rows, const Function& function) {
  for (int64_t& row : rows) row = row == kNullRow ? row : function(row);
  return rows;
}

/// Checks the positions, and marks those whose value is NULL.
Positions present(const ArrowArrayView& array, Positions rows) {
  const bool hasBitmap = array.layout.buffer_type[0] == NANOARROW_BUFFER_TYPE_VALIDITY;
  const uint8_t* validity = hasBitmap ? array.buffer_views[0].data.as_uint8 : nullptr;
  return mapped(std::move(rows), [&](int64_t row) {
    require(row >= 0 && row < array.length, "an offset or an index is out of range");
    const bool isNull = array.storage_type == NANOARROW_TYPE_NA ||
                        (validity != nullptr && ArrowBitGet(validity, array.offset + row) == 0);
    return isNull ? kNullRow : row;
  });
}

void markNulls(duckdb_vector vector, const Positions& rows) {
  if (std::ranges::find(rows, kNullRow) == rows.end()) return;
  DUCK(vector_ensure_validity_writable)(vector);
  uint64_t* validity = DUCK(vector_get_validity)(vector);
  for (size_t i = 0; i < rows.size(); ++i) {
    validity[i / 64] &= ~(static_cast<uint64_t>(rows[i] == kNullRow) << (i % 64));
  }
}

template <typename Value, typename Function>
void store(duckdb_vector vector, const Positions& rows, const Function& valueAt) {
  auto* values = static_cast<char*>(DUCK(vector_get_data)(vector));
  for (const int64_t row : rows) {
    const Value value = row == kNullRow ? Value{} : static_cast<Value>(valueAt(row));
    std::memcpy(std::exchange(values, values + sizeof value), &value, sizeof value);
  }
}

template <typename Function>
void storeIntegers(duckdb_vector vector, int64_t bytes, const Positions& rows, const Function& at) {
  if (bytes == 1) return store<int8_t>(vector, rows, at);
  if (bytes == 2) return store<int16_t>(vector, rows, at);
  if (bytes == 4) return store<int32_t>(vector, rows, at);
  bytes == 8 ? store<int64_t>(vector, rows, at) : store<Int128>(vector, rows, at);
}

/// The bits of a value of a fixed width, with their sign.
Int128 bitsAt(const ArrowArrayView& array, int64_t row) {
  const int64_t bits = array.layout.element_size_bits[1];
  const uint8_t* bytes = array.buffer_views[1].data.as_uint8 + (array.offset + row) * (bits / 8);
  const auto load = [bytes](auto value) -> Int128 {
    std::memcpy(&value, bytes, sizeof value);
    return value;
  };
  if (bits == 64) return load(int64_t{});
  if (bits == 32) return load(int32_t{});
  return bits == 128 ? load(Int128{}) : (bits == 16 ? load(int16_t{}) : load(int8_t{}));
}

[[gnu::always_inline]] inline std::string_view bytesAt(const ArrowArrayView& array, int64_t row) {
  const int64_t at = array.offset + row;
  bool isInside = true;
  if (array.storage_type == NANOARROW_TYPE_STRING_VIEW ||
      array.storage_type == NANOARROW_TYPE_BINARY_VIEW) {
    const ArrowBinaryViewRef& view = array.buffer_views[1].data.as_binary_view[at].ref;
    isInside =
        view.size >= 0 &&
        (view.size <= NANOARROW_BINARY_VIEW_INLINE_SIZE ||
         (view.buffer_index >= 0 && view.buffer_index < array.n_variadic_buffers &&
          view.offset >= 0 &&
          int64_t{view.offset} + view.size <= array.variadic_buffer_sizes[view.buffer_index]));
  } else if (array.storage_type != NANOARROW_TYPE_FIXED_SIZE_BINARY) {
    const Int128 begin = bitsAt(array, row);
    const Int128 end = bitsAt(array, row + 1);
    isInside = begin >= 0 && begin <= end && end <= array.buffer_views[2].size_bytes;
  }
  require(isInside, "a string lies outside its buffer");
  const ArrowBufferView bytes = ArrowArrayViewGetBytesUnsafe(&array, row);
  require(bytes.size_bytes <= UINT32_MAX, "a string is longer than 4 GiB");
  return {bytes.data.as_char, static_cast<size_t>(bytes.size_bytes)};
}

void requireUtf8(std::string_view text) {
  unsigned char bits = 0;
  for (const char c : text) bits |= static_cast<unsigned char>(c);
  require(bits < 0x80 || !duck::own(DUCK(valid_utf8_check)(text.data(), text.size()),
                                    DUCK(destroy_error_data)),
          "a string is not valid UTF-8");
}

void fillStrings(duckdb_vector vector, const ArrowArrayView& array, const Positions& rows,
                 bool isText, bool sharesBytes = false) {
  auto* strings = static_cast<duckdb_string_t*>(DUCK(vector_get_data)(vector));
  std::fill_n(strings, rows.size(), duckdb_string_t{});
  // Strings that lie end to end are checked as one, unless that could hide a cut in a character.
  std::string_view run;
  for (size_t i = 0; i < rows.size(); ++i) {
    const std::string_view text = rows[i] == kNullRow ? "" : bytesAt(array, rows[i]);
    if (text.empty()) continue;
    if (text.begin() == run.end() && (text[0] & 0xC0) != 0x80) {
      run = {run.begin(), text.end()};
    } else if (isText) {
      requireUtf8(std::exchange(run, text));
    }
    auto& value = strings[i].value.inlined;
    if (text.size() <= sizeof value.inlined) {
      value.length = text.copy(value.inlined, text.size());
    } else if (sharesBytes) {
      strings[i].value.pointer = {static_cast<uint32_t>(text.size()),
                                  {text[0], text[1], text[2], text[3]},
                                  const_cast<char*>(text.data())};
    } else {
      DUCK(unsafe_vector_assign_string_element_len)(vector, i, text.data(), text.size());
    }
  }
  requireUtf8(run);
}

/// A count of units of `nanos` each, in those of `wanted` nanoseconds.
int64_t inUnits(Int128 count, int64_t nanos, int64_t wanted) {
  if (nanos == wanted) return static_cast<int64_t>(count);
  const Int128 value = count * nanos / wanted;
  require(value * wanted == count * nanos, "a time is finer than its SQL type; round it first");
  require(value == static_cast<int64_t>(value), "a time is out of range");
  return static_cast<int64_t>(value);
}

duckdb_interval intervalAt(const ArrowArrayView& array, int64_t unitNanos, int64_t row) {
  if (unitNanos != 0) return {.micros = inUnits(bitsAt(array, row), unitNanos, 1000)};
  if (array.storage_type == NANOARROW_TYPE_FIXED_SIZE_BINARY) {
    return std::bit_cast<duckdb_interval>(bitsAt(array, row));
  }
  ArrowInterval value{};
  ArrowArrayViewGetIntervalUnsafe(&array, row, &value);
  return {value.months, value.days, inUnits(value.ns + Int128{value.ms} * 1'000'000, 1, 1000)};
}

/// Python's package marks a frame's column that it refuses, and gives the reason.
std::string whyUnreadable(const ArrowSchemaView& column) {
  const std::string_view extension = textOf(column.extension_name);
  if (extension == "kiln.refused") return std::string(textOf(column.extension_metadata));
  if (extension == "pandas.period") return "it holds pandas' periods; make them text or dates";
  return "it has an Arrow type that SQL cannot read; cast it first";
}

void fillLeaf(duckdb_vector vector, const ArrowSchema& schema, const ArrowArrayView& array,
              const Positions& rows) {
  if (array.storage_type == NANOARROW_TYPE_NA) return;
  const ArrowFormat format = arrowFormat(schema);
  const Type& type = format.type;
  const auto bits = [&](int64_t row) { return bitsAt(array, row); };
  const auto within = [&](Int128 value, const Range& range) {
    require(value >= range.min && value <= range.max, "a value is out of the range of its type");
    return value;
  };
  const auto scaled = [&](int64_t nanos) {
    return [&, nanos, range = type.range()](int64_t row) {
      return within(inUnits(bits(row), format.unitNanos, nanos), range);
    };
  };
  switch (const duckdb_type code = leafCode(type)) {
    case DUCKDB_TYPE_INVALID:
      throw InputError(whyUnreadable(viewOf(&schema)));
    case DUCKDB_TYPE_VARCHAR:
    case DUCKDB_TYPE_BLOB:
    case DUCKDB_TYPE_BIT:
    case DUCKDB_TYPE_BIGNUM:
      require(array.layout.buffer_type[1] == NANOARROW_BUFFER_TYPE_DATA_OFFSET ||
                  array.storage_type == NANOARROW_TYPE_FIXED_SIZE_BINARY ||
                  array.storage_type == NANOARROW_TYPE_STRING_VIEW ||
                  array.storage_type == NANOARROW_TYPE_BINARY_VIEW,
              "its extension type is not stored as strings");
      return fillStrings(vector, array, rows, code == DUCKDB_TYPE_VARCHAR);
    case DUCKDB_TYPE_BOOLEAN:
      return store<bool>(vector, rows,
                         [&](int64_t row) { return ArrowArrayViewGetIntUnsafe(&array, row); });
    case DUCKDB_TYPE_FLOAT:
      return store<float>(vector, rows,
                          [&](int64_t row) { return ArrowArrayViewGetDoubleUnsafe(&array, row); });
    case DUCKDB_TYPE_DECIMAL: {
      const int digits = type.precision();
      return storeIntegers(
          vector, digits <= 4 ? 2 : (digits <= 9 ? 4 : (digits <= 18 ? 8 : 16)), rows,
          [&, range = type.range()](int64_t row) { return within(bits(row), range); });
    }
    case DUCKDB_TYPE_DATE:
      return store<int32_t>(vector, rows, scaled(86'400'000'000'000));
    case DUCKDB_TYPE_TIME:
    case DUCKDB_TYPE_TIMESTAMP_TZ:
      return store<int64_t>(vector, rows, scaled(1000));
    case DUCKDB_TYPE_INTERVAL:
      return store<duckdb_interval>(
          vector, rows, [&](int64_t row) { return intervalAt(array, format.unitNanos, row); });
    default: {
      const int64_t bytes = array.layout.element_size_bits[1] / 8;
      const bool isWide = code == DUCKDB_TYPE_UUID || code == DUCKDB_TYPE_UHUGEINT;
      require(isWide ? bytes == 16 : code != DUCKDB_TYPE_TIME_TZ || bytes == 8,
              "its extension type has the wrong width");
      if (code != DUCKDB_TYPE_UUID) return storeIntegers(vector, bytes, rows, bits);
      return store<UInt128>(vector, rows, [&](int64_t row) { return fromArrowUuid(bits(row)); });
    }
  }
}

void fillValues(duckdb_vector vector, const ArrowSchema& schema, const ArrowArrayView& array,
                Positions rows);

void fillList(duckdb_vector vector, const ArrowSchema& schema, const ArrowArrayView& array,
              const Positions& rows) {
  const int64_t fixed = array.layout.child_size_elements;
  const bool isFixed = array.storage_type == NANOARROW_TYPE_FIXED_SIZE_LIST;
  const bool isArray = isFixed && isArraySize(fixed);
  require(
      array.storage_type != NANOARROW_TYPE_MAP || array.children[0]->children[0]->null_count <= 0,
      "a map has a NULL as a key");
  const auto rangeAt = [&](int64_t row) -> std::pair<Int128, Int128> {
    const int64_t at = array.offset + row;
    if (isFixed) return {Int128{at} * fixed, fixed};
    const Int128 first = bitsAt(array, row);
    const auto& sizes = array.buffer_views[2].data;
    if (array.storage_type == NANOARROW_TYPE_LIST_VIEW) return {first, sizes.as_int32[at]};
    if (array.storage_type == NANOARROW_TYPE_LARGE_LIST_VIEW) return {first, sizes.as_int64[at]};
    return {first, bitsAt(array, row + 1) - first};
  };
  auto* entries =
      isArray ? nullptr : static_cast<duckdb_list_entry*>(DUCK(vector_get_data)(vector));
  Positions elements;
  for (const int64_t row : rows) {
    const size_t before = elements.size();
    if (row == kNullRow) {
      elements.resize(before + (isArray ? fixed : 0), kNullRow);
    } else {
      const auto [first, count] = rangeAt(row);
      require(count == 0 || (first >= 0 && count > 0 && first + count <= array.children[0]->length),
              "a list lies outside its elements");
      for (int64_t i = 0; i < count; ++i) elements.push_back(static_cast<int64_t>(first) + i);
    }
    if (!isArray) *entries++ = {before, elements.size() - before};
  }
  if (!isArray && (DUCK(list_vector_reserve)(vector, elements.size()) != DuckDBSuccess ||
                   DUCK(list_vector_set_size)(vector, elements.size()) != DuckDBSuccess)) {
    throw std::bad_alloc();
  }
  fillValues((isArray ? DUCK(array_vector_get_child) : DUCK(list_vector_get_child))(vector),
             *schema.children[0], *array.children[0], std::move(elements));
}

/// DuckDB's union is a struct of a tag and the members, which are NULL but for the chosen one.
void fillUnion(duckdb_vector vector, const ArrowSchema& schema, const ArrowArrayView& array,
               Positions rows) {
  const auto memberAt = [&](int64_t row) -> int64_t {
    const int8_t id = array.buffer_views[0].data.as_int8[array.offset + row];
    const int8_t member = id < 0 ? id : array.union_type_id_map[id];
    require(member >= 0 && member < array.n_children, "a union has a tag that its type lacks");
    return member;
  };
  for (int64_t member = 0; member < array.n_children; ++member) {
    const Positions chosen = mapped(rows, [&](int64_t row) -> int64_t {
      if (memberAt(row) != member) return kNullRow;
      const int64_t at = array.offset + row;
      return array.storage_type == NANOARROW_TYPE_DENSE_UNION
                 ? array.buffer_views[1].data.as_int32[at]
                 : at;
    });
    duckdb_vector values = DUCK(struct_vector_get_child)(vector, member + 1);
    fillValues(values, *schema.children[member], *array.children[member], chosen);
    // Arrow's union is NULL where its member is.
    const uint64_t* validity = DUCK(vector_get_validity)(values);
    for (size_t i = 0; i < rows.size(); ++i) {
      if (chosen[i] != kNullRow && !duck::isValid(validity, i)) rows[i] = kNullRow;
    }
  }
  duckdb_vector tags = DUCK(struct_vector_get_child)(vector, 0);
  store<uint8_t>(tags, rows, memberAt);
  markNulls(tags, rows);
  markNulls(vector, rows);
}

void fillValues(duckdb_vector vector, const ArrowSchema& schema, const ArrowArrayView& array,
                Positions rows) {
  rows = present(array, std::move(rows));
  if (schema.dictionary != nullptr) {
    const auto entry = [&](int64_t row) {
      return std::max<int64_t>(ArrowArrayViewGetIntUnsafe(&array, row), -1);
    };
    return fillValues(vector, *schema.dictionary, *array.dictionary,
                      mapped(std::move(rows), entry));
  }
  switch (schema.n_children == 0 ? NANOARROW_TYPE_NA : array.storage_type) {
    case NANOARROW_TYPE_RUN_END_ENCODED: {
      const auto runs = std::views::iota(int64_t{0}, array.children[0]->length);
      const auto endOf = [&](int64_t run) {
        return ArrowArrayViewGetIntUnsafe(array.children[0], run);
      };
      const auto runAt = [&](int64_t row) {
        return static_cast<int64_t>(std::ranges::upper_bound(runs, array.offset + row, {}, endOf) -
                                    runs.begin());
      };
      return fillValues(vector, *schema.children[1], *array.children[1],
                        mapped(std::move(rows), runAt));
    }
    case NANOARROW_TYPE_SPARSE_UNION:
    case NANOARROW_TYPE_DENSE_UNION:
      return fillUnion(vector, schema, array, std::move(rows));
    case NANOARROW_TYPE_STRUCT:
      for (int64_t i = 0; i < schema.n_children; ++i) {
        fillValues(DUCK(struct_vector_get_child)(vector, i), *schema.children[i],
                   *array.children[i],
                   mapped(rows, [&](int64_t row) { return array.offset + row; }));
      }
      break;
    case NANOARROW_TYPE_NA:
      fillLeaf(vector, schema, array, rows);
      break;
    default:
      fillList(vector, schema, array, rows);
  }
  markNulls(vector, rows);
}

/// The bytes of each value, if DuckDB lays them out as this array does; otherwise 0.
int sharedWidth(const Type& declared, const ArrowFormat& format) {
  const Type& type = format.type;
  const bool isSame =
      type.isInteger() || type.isFloating() ||
      (type.isTimestamp() && (type != TypeId::TimestampTz || format.unitNanos == 1000)) ||
      (type == TypeId::Date && format.width == 4);
  return isSame && type == declared && !format.entries ? format.width : 0;
}

void copyRun(duckdb_vector vector, const ArrowArrayView& array, int width, int64_t first,
             int64_t rows) {
  require(first + rows <= array.length, "its array is shorter than its batch");
  const int64_t start = array.offset + first;
  std::memcpy(DUCK(vector_get_data)(vector), array.buffer_views[1].data.as_char + start * width,
              rows * width);
  const uint8_t* bitmap = array.buffer_views[0].data.as_uint8;
  if (bitmap == nullptr || ArrowBitCountSet(bitmap, start, rows) == rows) return;
  DUCK(vector_ensure_validity_writable)(vector);
  uint64_t* validity = DUCK(vector_get_validity)(vector);
  for (int64_t i = 0; i < rows; ++i) {
    validity[i / 64] &= ~(static_cast<uint64_t>(ArrowBitGet(bitmap, start + i) == 0) << (i % 64));
  }
}

[[noreturn]] void failToRead(const Field& field, const InputError& error) {
  throw InputError(concat("Cannot read the column ", quoteName(field.name), ": ", error.what()));
}

}  // namespace

duck::LogicalType duckDbType(const Type& declared, const ArrowSchema& column) {
  if (declared == Type::other("TIME_NS")) return leafType(declared);
  if (declared.id() != TypeId::Enum) return typeOf(column);
  std::vector<const char*> labels{nullptr};  // Never read, but the list may not be null.
  for (const std::string& label : declared.labels()) labels.insert(labels.end() - 1, label.c_str());
  duck::LogicalType type = duck::own(DUCK(create_enum_type)(labels.data(), labels.size() - 1));
  if (!type) throw InputError(concat("The categories of the column ", column.name, " repeat"));
  return type;
}

VectorFiller::VectorFiller(const Field& field, const ArrowSchema& schema, const ArrowArray* array,
                           bool outlastsQuery) try
    : field_(field), schema_(schema), array_(schema, array) {
  const ArrowFormat format = arrowFormat(schema);
  sharedWidth_ = sharedWidth(field.type, format);
  sharesText_ = outlastsQuery && format.type.isText() && !format.entries;
  if (field.type.id() == TypeId::Enum) findLabels();
} catch (const InputError& error) {
  failToRead(field, error);
}

void VectorFiller::findLabels() {
  require(array_->dictionary != nullptr, "an ENUM lacks its dictionary");
  std::unordered_map<std::string_view, int64_t> places;
  for (const std::string& label : field_.type.labels()) places.emplace(label, places.size());
  labels_.resize(array_->dictionary->length);
  std::iota(labels_.begin(), labels_.end(), 0);
  labels_ = mapped(present(*array_->dictionary, labels_), [&](int64_t entry) {
    const auto found = places.find(bytesAt(*array_->dictionary, entry));
    require(found != places.end(), "a value is not among its categories");
    return found->second;
  });
}

void VectorFiller::fill(duckdb_vector vector, int64_t first, int64_t rows) const try {
  const ArrowArrayView& array = *array_;
  if (sharedWidth_ != 0) return copyRun(vector, array, sharedWidth_, first, rows);
  Positions positions(rows);
  std::iota(positions.begin(), positions.end(), first);
  if (field_.type.id() == TypeId::Enum) {
    positions = mapped(present(array, std::move(positions)), [&](int64_t row) {
      const uint64_t entry = ArrowArrayViewGetUIntUnsafe(&array, row);
      require(entry < labels_.size(), "an index is outside its dictionary");
      return labels_[entry];
    });
    storeIntegers(vector, arrowWidth(field_.type), positions, std::identity());
  } else if (sharesText_) {
    positions = present(array, std::move(positions));
    fillStrings(vector, array, positions, true, true);
  } else if (field_.type == Type::other("TIME_NS")) {
    positions = present(array, std::move(positions));
    store<int64_t>(vector, positions, [&](int64_t row) { return bitsAt(array, row); });
  } else {
    return fillValues(vector, schema_, array, std::move(positions));
  }
  markNulls(vector, positions);
} catch (const InputError& error) {
  failToRead(field_, error);
}

}  // namespace kiln

// NOLINTEND(misc-no-recursion)
