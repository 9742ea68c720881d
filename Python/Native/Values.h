#pragma once

#include <functional>
#include <string>

#include "Python/Native/Binding.h"

namespace kiln::python {

/// Python's value for a row of an array, counted from the array's own offset.
/// @throws nb::python_error  A ValueError or an OverflowError: Python has no such value.
using ValueAt = std::function<nb::object(const ArrowArray& array, int64_t row)>;

/// For a column of a result. The values are those of DuckDB's package.
/// @param isForShow  Then an infinite date is a word, and not the last date that Python has.
ValueAt valuesOf(const ArrowSchema& column, bool isForShow);

/// The keys and values of a column's metadata, run together.
std::string metadataOf(const ArrowSchema& column);

/// Takes a new reference from Python's C API, or throws its error.
inline nb::object checked(PyObject* made) {
  if (made == nullptr) throw nb::python_error();
  return nb::steal(made);
}

}  // namespace kiln::python
