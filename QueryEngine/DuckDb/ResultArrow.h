#pragma once

#include <string>
#include <vector>

#include "QueryEngine/DuckDb/CApi.h"
#include "QueryEngine/DuckDb/DuckDb.h"

namespace kiln {

/// Turns one result of DuckDB's into Arrow, by DuckDB's converter but without its faults. A column
/// of intervals keeps DuckDB's own layout, since Arrow's nanoseconds cannot hold every value.
class ResultArrow {
 public:
  ResultArrow(duckdb_result& result, duckdb_database database);

  Owned<ArrowSchema> schema() const;
  std::vector<std::string> typeNames(const ArrowSchema& schema) const;
  /// @throws ExecutionError  An interval inside a nested value does not fit.
  Owned<ArrowArray> batch(duckdb_data_chunk chunk) const;

  /// Gives Arrow's own type to each column of intervals that it can hold.
  void standardizeIntervals(ArrowRows& rows) const;

 private:
  bool isInterval(size_t column) const;

  duckdb_database database_;
  duck::Unique<duckdb_arrow_options> options_;
  std::vector<duck::LogicalType> types_;
  std::vector<const char*> names_;
};

}  // namespace kiln
