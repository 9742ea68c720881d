#include "QueryEngine/DuckDb/ResultArrow.h"

#include <algorithm>
#include <ranges>

#include <cstring>
#include "QueryEngine/Arrow/ArrowImport.h"
#include "QueryEngine/Arrow/ArrowView.h"
#include "Shared/Text.h"
#include "kiln/Error.h"

// NOLINTBEGIN(misc-no-recursion): as deep as a type.

namespace kiln {
namespace {

void requireConverted(duckdb_error_data failure) {
  if (const auto owned = duck::own(failure, DUCK(destroy_error_data))) {
    throw InputError(
        "The result has a type that DuckDB cannot give as Arrow, such as a VARIANT or a nested "
        "GEOMETRY; cast it first");
  }
}

bool fitsNanoseconds(const duckdb_interval& value) {
  return value.micros <= INT64_MAX / 1000 && value.micros >= INT64_MIN / 1000;
}

/// The C API shows a map as a list of structs, and a union as a struct.
bool intervalsFit(duckdb_vector vector, idx_t rows) {
  const duck::LogicalType type = duck::own(DUCK(vector_get_column_type)(vector));
  const auto all = [](idx_t count, const auto& holds) {
    return std::ranges::all_of(std::views::iota(idx_t{0}, count), holds);
  };
  switch (DUCK(get_type_id)(type.get())) {
    case DUCKDB_TYPE_INTERVAL: {
      const auto* values = static_cast<duckdb_interval*>(DUCK(vector_get_data)(vector));
      const uint64_t* validity = DUCK(vector_get_validity)(vector);
      return all(rows, [&](idx_t row) {
        return !duck::isValid(validity, row) || fitsNanoseconds(values[row]);
      });
    }
    case DUCKDB_TYPE_LIST:
    case DUCKDB_TYPE_MAP:
      return intervalsFit(DUCK(list_vector_get_child)(vector), DUCK(list_vector_get_size)(vector));
    case DUCKDB_TYPE_ARRAY:
      return intervalsFit(DUCK(array_vector_get_child)(vector),
                          rows * DUCK(array_type_array_size)(type.get()));
    case DUCKDB_TYPE_STRUCT:
    case DUCKDB_TYPE_UNION:
      return all(DUCK(struct_type_child_count)(type.get()), [&](idx_t i) {
        return intervalsFit(DUCK(struct_vector_get_child)(vector, i), rows);
      });
    default:
      return true;
  }
}

/// DuckDB 1.5.1 declares the booleans inside lists and structs as bytes, but writes them as bits.
bool nestedBooleansAreBits(duckdb_database database) {
  static const bool areBits = [database] {
    const auto connection = duck::connect(database);
    duckdb_result result{};
    const std::unique_ptr<duckdb_result, void (*)(duckdb_result*)> owned(&result,
                                                                         DUCK(destroy_result));
    if (DUCK(query)(connection.get(), "SELECT [false, true]", &result) != DuckDBSuccess) {
      throw InputError(DUCK(result_error)(&result));
    }
    const auto chunk = duck::own(DUCK(fetch_chunk)(result), DUCK(destroy_data_chunk));
    const Owned<ArrowArray> batch = ResultArrow(result, database).batch(chunk.get());
    return *static_cast<const uint8_t*>(batch->children[0]->children[0]->buffers[1]) != 0;
  }();
  return areBits;
}

void correctSchema(ArrowSchema& schema, bool isNested, duckdb_database database,
                   duckdb_arrow_options options) {
  if (std::strchr("zZ", schema.format[0]) != nullptr && arrowType(schema).id() == TypeId::Opaque) {
    // BIT and BIGNUM are laid out as a BLOB is, which may be in views.
    const duck::LogicalType blob = duck::own(DUCK(create_logical_type)(DUCKDB_TYPE_BLOB));
    duckdb_logical_type type = blob.get();
    const char* name = "blob";
    Owned<ArrowSchema> model;
    requireConverted(DUCK(to_arrow_schema)(options, &type, &name, 1, model.get()));
    checkArrow(ArrowSchemaSetFormat(&schema, model->children[0]->format));
  }
  if (schema.dictionary != nullptr) schema.flags |= ARROW_FLAG_DICTIONARY_ORDERED;  // An ENUM.
  if (isNested && schema.format == std::string_view("c") && arrowType(schema) == TypeId::Boolean &&
      nestedBooleansAreBits(database)) {
    setFormat(schema, "b");
  }
  for (ArrowSchema* child : std::span(schema.children, schema.n_children)) {
    correctSchema(*child, true, database, options);
  }
}

std::span<duckdb_interval> intervalsOf(const ArrowArray& column) {
  return {static_cast<duckdb_interval*>(const_cast<void*>(column.buffers[1])),
          static_cast<size_t>(column.length)};
}

/// The C API has no name for a type, and no code for GEOMETRY; Arrow's schema has no labels.
std::string typeName(duckdb_logical_type type, const ArrowSchema& column) {
  const auto nameOf = [](duckdb_logical_type part, const ArrowSchema* schema) {
    return typeName(duck::own(part).get(), *schema);
  };
  const auto each = [](idx_t count, const auto& describe) {
    return concat('(', join(std::views::iota(idx_t{0}, count), ", ", describe), ')');
  };
  const duckdb_type id = DUCK(get_type_id)(type);
  switch (id) {
    case DUCKDB_TYPE_ENUM:
      return "ENUM" + each(DUCK(enum_dictionary_size)(type), [&](idx_t i) {
               return quoteString(duck::take(DUCK(enum_dictionary_value)(type, i)));
             });
    case DUCKDB_TYPE_LIST:
      return nameOf(DUCK(list_type_child_type)(type), column.children[0]) + "[]";
    case DUCKDB_TYPE_ARRAY:
      return concat(nameOf(DUCK(array_type_child_type)(type), column.children[0]), '[',
                    DUCK(array_type_array_size)(type), ']');
    case DUCKDB_TYPE_MAP:
      return concat("MAP(", nameOf(DUCK(map_type_key_type)(type), column.children[0]->children[0]),
                    ", ", nameOf(DUCK(map_type_value_type)(type), column.children[0]->children[1]),
                    ')');
    case DUCKDB_TYPE_STRUCT:
    case DUCKDB_TYPE_UNION: {
      const idx_t tags = id == DUCKDB_TYPE_UNION ? 1 : 0;
      return (tags != 0 ? "UNION" : "STRUCT") + each(column.n_children, [&](idx_t i) {
               const std::string name = duck::take(DUCK(struct_type_child_name)(type, i + tags));
               return concat(
                   name, name.empty() ? "" : " ",
                   nameOf(DUCK(struct_type_child_type)(type, i + tags), column.children[i]));
             });
    }
    case DUCKDB_TYPE_SQLNULL:
      return "\"NULL\"";
    case DUCKDB_TYPE_TIME_NS:
      return "TIME_NS";
    default:
      return arrowType(column).name();
  }
}

}  // namespace

ResultArrow::ResultArrow(duckdb_result& result, duckdb_database database)
    : database_(database),
      options_(duck::own(DUCK(result_get_arrow_options)(&result), DUCK(destroy_arrow_options))) {
  for (idx_t i = 0; i < DUCK(column_count)(&result); ++i) {
    types_.push_back(duck::own(DUCK(column_logical_type)(&result, i)));
    names_.push_back(DUCK(column_name)(&result, i));
  }
}

bool ResultArrow::isInterval(size_t column) const {
  return DUCK(get_type_id)(types_[column].get()) == DUCKDB_TYPE_INTERVAL;
}

Owned<ArrowSchema> ResultArrow::schema() const {
  std::vector<duckdb_logical_type> types;
  types.reserve(types_.size());
  for (const duck::LogicalType& type : types_) types.push_back(type.get());
  std::vector<const char*> names = names_;
  Owned<ArrowSchema> theirs;
  requireConverted(DUCK(to_arrow_schema)(options_.get(), types.data(), names.data(), types.size(),
                                         theirs.get()));
  Owned<ArrowSchema> schema = copyOf(*theirs);
  for (size_t i = 0; i < types.size(); ++i) {
    correctSchema(*schema->children[i], false, database_, options_.get());
    if (isInterval(i)) setFormat(*schema->children[i], "w:16", "interval");
  }
  return schema;
}

std::vector<std::string> ResultArrow::typeNames(const ArrowSchema& schema) const {
  std::vector<std::string> names;
  names.reserve(types_.size());
  for (size_t i = 0; i < types_.size(); ++i) {
    names.push_back(typeName(types_[i].get(), *schema.children[i]));
  }
  return names;
}

Owned<ArrowArray> ResultArrow::batch(duckdb_data_chunk chunk) const {
  Owned<ArrowArray> batch;
  requireConverted(DUCK(data_chunk_to_arrow)(options_.get(), chunk, batch.get()));
  for (size_t i = 0; i < types_.size(); ++i) {
    duckdb_vector vector = DUCK(data_chunk_get_vector)(chunk, i);
    if (isInterval(i)) {
      const auto* values = static_cast<duckdb_interval*>(DUCK(vector_get_data)(vector));
      const uint64_t* validity = DUCK(vector_get_validity)(vector);
      size_t row = 0;
      for (duckdb_interval& value : intervalsOf(*batch->children[i])) {
        value = duck::isValid(validity, row) ? values[row] : duckdb_interval{};
        ++row;
      }
    } else if (!intervalsFit(vector, batch->length)) {
      throw ExecutionError(concat("An interval inside the column ", names_[i],
                                  " has over 292 years ",
                                  "in its hours, which Arrow cannot hold; cast it to VARCHAR"));
    }
  }
  return batch;
}

void ResultArrow::standardizeIntervals(ArrowRows& rows) const {
  for (size_t i = 0; i < types_.size(); ++i) {
    if (!isInterval(i)) continue;
    const auto columnOf = [i](const Owned<ArrowArray>& batch) {
      return intervalsOf(*batch->children[i]);
    };
    auto values = rows.batches | std::views::transform(columnOf) | std::views::join;
    if (!std::ranges::all_of(values, fitsNanoseconds)) continue;
    for (duckdb_interval& value : values) value.micros *= 1000;
    setFormat(*rows.schema->children[i], "tin");
  }
}

}  // namespace kiln

// NOLINTEND(misc-no-recursion)
