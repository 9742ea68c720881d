#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "Shared/Type.h"

namespace kiln {

/// The table function through which DuckDB reads rows that Kiln has.
inline constexpr std::string_view kLentRowsFunction = "kiln_rows";

/// What one of DuckDB's scans reads: a table of its own, rows that Kiln lends, or Parquet files.
struct TableReference {
  std::vector<Field> schema;

  std::string catalog;
  std::string schemaName;
  std::string
      table;  ///< Without a catalog, the argument of `kLentRowsFunction`. Empty for Parquet.

  std::vector<std::string> files;
  std::string parquetOptions;  ///< Further arguments of `read_parquet`, each after a comma.
  bool unionByName = false;    ///< A column that a file lacks is NULL, and no error.

  bool isParquet() const { return table.empty(); }
  bool operator==(const TableReference& other) const {
    const auto sameField = [](const Field& a, const Field& b) {
      return a.name == b.name && a.type == b.type;
    };
    return catalog == other.catalog && schemaName == other.schemaName && table == other.table &&
           files == other.files && parquetOptions == other.parquetOptions &&
           unionByName == other.unionByName && std::ranges::equal(schema, other.schema, sameField);
  }
};

}  // namespace kiln
