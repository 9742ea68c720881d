#include "QueryEngine/Arrow/ArrowView.h"

#include <algorithm>
#include <cerrno>
#include <new>

#include "Shared/Text.h"
#include "kiln/Error.h"

namespace kiln {
namespace {

/// nanoarrow follows an array's pointers before it counts them.
// NOLINTNEXTLINE(misc-no-recursion)
void checkPointers(ArrowArrayView& view, const ArrowArray* array) {
  if (array == nullptr) throw InputError("its array or dictionary is missing");
  ArrowBufferType* const types = view.layout.buffer_type;
  if (view.storage_type == NANOARROW_TYPE_NA && array->n_buffers == 1) {
    types[0] = NANOARROW_BUFFER_TYPE_VARIADIC_DATA;  // Polars adds one; this kind is never read.
  }
  const bool isViews = view.storage_type == NANOARROW_TYPE_STRING_VIEW ||
                       view.storage_type == NANOARROW_TYPE_BINARY_VIEW;
  const int64_t least =
      isViews ? 3 : std::find(types, types + 3, NANOARROW_BUFFER_TYPE_NONE) - types;
  if (array->n_buffers < least || (least > 0 && array->buffers == nullptr) ||
      (isViews && array->n_buffers > 3 && array->buffers[array->n_buffers - 1] == nullptr)) {
    throw InputError("its array lacks a buffer");
  }
  if (array->n_children < view.n_children || (view.n_children > 0 && array->children == nullptr)) {
    throw InputError("its array lacks the children that its schema has");
  }
  for (int64_t i = 0; i < view.n_children; ++i)
    checkPointers(*view.children[i], array->children[i]);
  if (view.dictionary != nullptr) checkPointers(*view.dictionary, array->dictionary);
}

}  // namespace

void checkArrow(ArrowErrorCode status, const ArrowError& error) {
  if (status == ENOMEM) throw std::bad_alloc();
  if (status != NANOARROW_OK) throw InputError(concat("it is not valid Arrow: ", error.message));
}

ArrowSchemaView viewOf(const ArrowSchema* schema) {
  if (schema != nullptr &&
      (schema->n_children < 0 || (schema->n_children > 0 && schema->children == nullptr))) {
    throw InputError("its schema lacks its children");
  }
  ArrowSchemaView view{};
  ArrowError error;
  checkArrow(ArrowSchemaViewInit(&view, schema, &error), error);
  return view;
}

Owned<ArrowSchema> copyOf(const ArrowSchema& schema) {
  Owned<ArrowSchema> copy;
  checkArrow(ArrowSchemaDeepCopy(&schema, copy.get()));
  return copy;
}

void setExtension(ArrowSchema& field, const std::string& name, const std::string& metadata) {
  nanoarrow::UniqueBuffer pairs;
  const auto add = [&](const char* key, const std::string& value) {
    checkArrow(
        ArrowMetadataBuilderAppend(pairs.get(), ArrowCharView(key), ArrowCharView(value.c_str())));
  };
  add("ARROW:extension:name", name);
  add("ARROW:extension:metadata", metadata);
  checkArrow(ArrowSchemaSetMetadata(&field, reinterpret_cast<const char*>(pairs->data)));
}

void setFormat(ArrowSchema& field, const std::string& format, const char* duckDbType) {
  checkArrow(ArrowSchemaSetFormat(&field, format.c_str()));
  checkArrow(ArrowSchemaSetMetadata(&field, nullptr));
  if (duckDbType == nullptr) return;
  setExtension(field, "arrow.opaque",
               concat(R"({"type_name":")", duckDbType, R"(","vendor_name":"DuckDB"})"));
}

ArrowView::ArrowView(const ArrowSchema& schema, const ArrowArray* array,
                     ArrowValidationLevel level) {
  ArrowError error{};
  checkArrow(ArrowArrayViewInitFromSchema(view_.get(), &schema, &error), error);
  checkPointers(*view_.get(), array);
  const bool isMinimal = level <= NANOARROW_VALIDATION_LEVEL_MINIMAL;
  const auto set = isMinimal ? ArrowArrayViewSetArrayMinimal : ArrowArrayViewSetArray;
  checkArrow(set(view_.get(), array, &error), error);
  if (level == NANOARROW_VALIDATION_LEVEL_FULL) {
    checkArrow(ArrowArrayViewValidate(view_.get(), level, &error), error);
  }
}

}  // namespace kiln
