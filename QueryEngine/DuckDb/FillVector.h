#pragma once

#include <string>

#include "QueryEngine/Arrow/ArrowView.h"
#include "QueryEngine/DuckDb/CApi.h"
#include "Shared/Type.h"

// Arrow's values in DuckDB's vectors. DuckDB 1.5.1's own converter misreads nested structs, sparse
// unions, dictionaries and 64-bit run ends, and trusts every offset.

namespace kiln {

/// What DuckDB reads a column as: `declared` if that is an ENUM or a TIME_NS, and otherwise what
/// `column` says. A type that SQL lacks gives VARCHAR, and fails when it is filled.
duck::LogicalType duckDbType(const Type& declared, const ArrowSchema& column);

/// Reads one array, which must outlive it.
/// @throws InputError  The array is malformed, or a value would change. It names the column.
class VectorFiller {
 public:
  /// @param outlastsQuery  Whether the array's buffers do, so that vectors may point into them.
  VectorFiller(const Field& field, const ArrowSchema& schema, const ArrowArray* array,
               bool outlastsQuery);

  /// `vector` has the column's `duckDbType`.
  void fill(duckdb_vector vector, int64_t first, int64_t rows) const;

 private:
  void findLabels();

  const Field& field_;
  const ArrowSchema& schema_;
  ArrowView array_;
  int sharedWidth_ = 0;
  bool sharesText_ = false;
  std::vector<int64_t> labels_;  ///< Of an ENUM: each dictionary entry's place in the type.
};

}  // namespace kiln
