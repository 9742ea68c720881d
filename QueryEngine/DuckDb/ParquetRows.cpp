#include "QueryEngine/DuckDb/ParquetRows.h"

#include <algorithm>

#include "QueryEngine/DuckDb/Sources.h"
#include "Shared/Text.h"

namespace kiln {

ForeignParquetReader duckDbParquetReader(Scratch& scratch) {
  return [&scratch](const ParquetFiles& files, const ParquetFiles::File& file, uint64_t begin,
                    uint64_t end, std::span<const size_t> fields, const StopToken& stop) {
    const TableReference& table = files.table;
    std::string from =
        concat("read_parquet(", quoteString(escapeGlob(file.path)), table.parquetOptions, ')');
    const bool hidesRowNumber = std::ranges::any_of(table.schema, [](const Field& field) {
      return lowerCase(field.name) == "file_row_number";
    });
    from += hidesRowNumber
                ? concat(" LIMIT ", end - begin, " OFFSET ", begin)
                : concat(" WHERE file_row_number >= ", begin, " AND file_row_number < ", end);
    return readQuery(file.path, from, table.schema, fields, end - begin,
                     files.stamps.only(file.path), scratch.database(), stop);
  };
}

}  // namespace kiln
