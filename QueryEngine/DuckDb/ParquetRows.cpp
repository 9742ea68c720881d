#include "QueryEngine/DuckDb/ParquetRows.h"

#include <algorithm>
#include <map>

#include "QueryEngine/Arrow/ArrowStream.h"
#include "QueryEngine/DuckDb/FooterCache.h"
#include "QueryEngine/DuckDb/Sources.h"
#include "QueryEngine/Plan/TypeNames.h"
#include "Shared/Text.h"

namespace kiln {
namespace {

Owned<ArrowArrayStream> requireRows(Owned<ArrowArrayStream> from, size_t columns, uint64_t rows,
                                    const std::string& path) {
  const auto stream = std::make_shared<Owned<ArrowArrayStream>>(std::move(from));
  return functionStream(
      [stream] { return schemaOf(*stream->get()); },
      [stream, columns, left = rows, path]() mutable {
        Owned<ArrowArray> batch = nextBatch(*stream->get(), columns);
        if (batch) left -= static_cast<uint64_t>(batch->length);
        if (batch || left == 0) return batch;
        throw InputError(
            concat("Cannot read ", path, ": its pages do not hold the rows that its footer lists"));
      });
}

}  // namespace

std::string castAlters(const std::string& column, const std::string& own, const std::string& type) {
  const std::string value = quoteName(column);
  // The text '7' and TRUE come back from an integer, but are not the numbers 7 and 1.
  if (type != "VARCHAR" && (own == "VARCHAR" || own == "BOOLEAN")) return value + " IS NOT NULL";
  return concat("TRY_CAST(TRY_CAST(", value, " AS ", type, ") AS ", own, ") IS DISTINCT FROM ",
                value);
}

std::string castAltersMessage(const std::string& column, const std::string& type) {
  return concat("its column ", quoteName(column), " holds a value that would change as ", type,
                ", the type that another file gives the table. Read the files with "
                "union_by_name = true, or apart and with a cast");
}

ForeignParquetReader duckDbParquetReader(std::shared_ptr<Scratch> scratch) {
  return [scratch = std::move(scratch)](const ParquetFiles& files, const ParquetFiles::File& file,
                                        uint64_t begin, uint64_t end,
                                        std::span<const size_t> fields, const StopToken& stop) {
    const TableReference& table = files.table;
    const auto isRowNumber = [](const auto& column) {
      return lowerCase(column.name) == "file_row_number";
    };
    const std::string scan = concat(" FROM system.main.read_parquet(",
                                    quoteString(escapeGlob(file.path)), table.parquetOptions, ')');
    const std::string range =
        std::ranges::any_of(file.footer().columns, isRowNumber)
            ? concat(" LIMIT ", end - begin, " OFFSET ", begin)
            : concat(" WHERE file_row_number >= ", begin, " AND file_row_number < ", end);

    const auto connection = std::make_shared<Connection>(scratch->database());
    cacheFooters({&file.path, 1}, *connection, stop);  // Each part would parse the footer anew.
    std::map<std::string, std::string> ownTypes;
    const auto readColumn = [&](size_t i) -> std::string {
      const std::string& name = table.schema[i].name;
      if (file.elements[i] != nullptr) return quoteName(name);
      if (ownTypes.empty()) {
        for (const auto& row : connection->queryText("DESCRIBE" + scan, stop)) {
          ownTypes[lowerCase(row[0])] = row[1];
        }
      }
      const auto own = ownTypes.find(lowerCase(name));
      if (own == ownTypes.end()) {
        if (table.unionByName) return concat("CAST(NULL AS ", table.schema[i].type.name(), ')');
        throw InputError(concat("it lacks the column ", quoteName(name),
                                "; with union_by_name = true that is NULL"));
      }
      const std::string type = table.schema[i].type.name();
      if (findType(own->second) == table.schema[i].type) return quoteName(name);
      const std::string refusal =
          concat("Cannot read ", file.path, ": ", castAltersMessage(name, type));
      return concat("CASE WHEN ", castAlters(name, own->second, type), " THEN system.main.error(",
                    quoteString(refusal), ") ELSE CAST(", quoteName(name), " AS ", type, ") END");
    };
    std::vector<Field> schema = files.schema;
    const std::string columns = join(fields, ", ", [&](size_t i) {
      std::string value = readColumn(files.origins[i].column);
      for (const std::string& member : files.origins[i].members)
        value = concat("system.main.struct_extract(", value, ", ", quoteString(member), ')');
      schema[i].name = concat(schema[i].name, '#', i);  // Those of members and spares may repeat.
      return concat(value, " AS ", quoteName(schema[i].name));
    });
    const auto source = openQuery(
        {file.path, schema, files.stamps.only(file.path), scratch->database(), connection},
        concat("(SELECT ", columns, scan, range, ')'));
    return requireRows(source->read(0, fields, stop), fields.size(), end - begin, file.path);
  };
}

}  // namespace kiln
