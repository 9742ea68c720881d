#include "QueryEngine/DuckDb/ParquetRows.h"

#include <algorithm>

#include "QueryEngine/DuckDb/Sources.h"
#include "Shared/Text.h"

namespace kiln {

std::string castAlters(const std::string& column, const std::string& type) {
  const std::string value = quoteName(column);
  const std::string own = concat("system.main.typeof(", value, ')');
  // The text '7' and TRUE come back from an integer, but are not the numbers 7 and 1. In a list, a
  // column without a type can be cast to as well.
  return concat('(', own, " <> ", quoteString(type), " AND ", value, " IS NOT NULL AND (",
                type == "VARCHAR" ? "" : own + " IN ('VARCHAR', 'BOOLEAN') OR ",
                "TRY(system.main.cast_to_type([CAST(", value, " AS ", type, ")], [", value,
                "])) IS DISTINCT FROM [", value, "]))");
}

std::string castAltersMessage(const std::string& column, const std::string& type) {
  return concat("its column ", quoteName(column), " holds a value that would change as ", type,
                ", the type that another file gives the table. Read the files with "
                "union_by_name = true, or apart and with a cast");
}

ForeignParquetReader duckDbParquetReader(Scratch& scratch) {
  return [&scratch](const ParquetFiles& files, const ParquetFiles::File& file, uint64_t begin,
                    uint64_t end, std::span<const size_t> fields, const StopToken& stop) {
    const TableReference& table = files.table;
    const auto isRowNumber = [](const auto& column) {
      return lowerCase(column.name) == "file_row_number";
    };
    std::string rows = concat("FROM system.main.read_parquet(", quoteString(escapeGlob(file.path)),
                              table.parquetOptions, ')');
    rows += std::ranges::any_of(file.footer.columns, isRowNumber)
                ? concat(" LIMIT ", end - begin, " OFFSET ", begin)
                : concat(" WHERE file_row_number >= ", begin, " AND file_row_number < ", end);
    if (table.unionByName) {
      const auto null = [&](size_t i) { return "NULL AS " + quoteName(table.schema[i].name); };
      rows = concat('(', rows, ") UNION ALL BY NAME (SELECT ", join(fields, ", ", null),
                    " WHERE false)");
    }
    const std::string columns = join(fields, ", ", [&](size_t i) {
      const auto& name = table.schema[i].name;
      const std::string type = table.schema[i].type.name();
      const std::string refusal =
          concat("Cannot read ", file.path, ": ", castAltersMessage(name, type));
      return concat("CASE WHEN ", castAlters(name, type), " THEN system.main.error(",
                    quoteString(refusal), ") ELSE CAST(", quoteName(name), " AS ", type,
                    ") END AS ", quoteName(name));
    });
    return readQuery(file.path, concat("(SELECT ", columns, " FROM (", rows, "))"), table.schema,
                     fields, end - begin, files.stamps.only(file.path), scratch.database(), stop);
  };
}

}  // namespace kiln
