#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "Shared/Type.h"
#include "kiln/ArrowAbi.h"

namespace kiln {

/// A struct schema, with each type as DuckDB exports it, so that DuckDB reads the same type back:
/// BOOLEAN as bits, DECIMAL as decimal128, HUGEINT as its lossless extension type, INTERVAL as
/// month-day-nanosecond, VARCHAR as utf8 with 32-bit offsets, and ENUM as a utf8 dictionary with
/// unsigned indices of `arrowWidth` bytes.
Owned<ArrowSchema> arrowSchema(std::span<const Field> fields);

/// Bytes for each value of a type other than BOOLEAN and VARCHAR, in that schema.
int arrowWidth(const Type& type);

/// An array over `buffers`, in Arrow's order and so with the validity first, which `owner` keeps
/// alive. An ENUM gets its dictionary from `type`.
Owned<ArrowArray> arrowColumn(const Type& type, int64_t rows, int64_t nulls,
                              std::vector<const void*> buffers, std::shared_ptr<void> owner);

Owned<ArrowArray> arrowBatch(int64_t rows, std::vector<Owned<ArrowArray>> columns);

}  // namespace kiln
