#pragma once

// nanoarrow's views, with Kiln's errors. Whatever includes this must use `kiln_nanoarrow`.

#include <nanoarrow/nanoarrow.hpp>
#include <string_view>

#include "kiln/ArrowAbi.h"

namespace kiln {

/// Throws unless a call of nanoarrow succeeded: `InputError`, or `std::bad_alloc`.
void checkArrow(ArrowErrorCode status, const ArrowError& error = {});

inline std::string_view textOf(ArrowStringView text) {
  return {text.data, static_cast<size_t>(text.size_bytes)};
}

/// One node of a schema, parsed.
/// @throws InputError  It is malformed.
ArrowSchemaView viewOf(const ArrowSchema* schema);

/// A deep copy, which nanoarrow's setters may change.
Owned<ArrowSchema> copyOf(const ArrowSchema& schema);

/// Changes a field that nanoarrow owns. It loses its extension type, unless `duckDbType` names the
/// opaque one that it gets.
void setFormat(ArrowSchema& field, const std::string& format, const char* duckDbType = nullptr);

void setExtension(ArrowSchema& field, const std::string& name, const std::string& metadata = "");

/// An array and all beneath it, checked against its schema. It borrows the array.
class ArrowView {
 public:
  /// @param level  The minimal one reads no buffer, the default a few values, the full one all.
  /// @throws InputError  The array is malformed.
  ArrowView(const ArrowSchema& schema, const ArrowArray* array,
            ArrowValidationLevel level = NANOARROW_VALIDATION_LEVEL_DEFAULT);

  const ArrowArrayView& operator*() const { return *view_.get(); }
  const ArrowArrayView* operator->() const { return view_.get(); }

 private:
  nanoarrow::UniqueArrayView view_;
};

}  // namespace kiln
