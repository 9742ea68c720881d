#include "QueryEngine/DuckDb/ParquetRows.h"

#include <algorithm>
#include <filesystem>
#include <map>

#include "QueryEngine/Arrow/ArrowStream.h"
#include "QueryEngine/DuckDb/FooterCache.h"
#include "QueryEngine/DuckDb/RemoteFiles.h"
#include "QueryEngine/DuckDb/Sources.h"
#include "QueryEngine/Plan/TypeNames.h"
#include "QueryEngine/Readers/Credentials.h"
#include "Shared/Text.h"

namespace kiln {
namespace {

Owned<ArrowArrayStream> requireRows(Owned<ArrowArrayStream> from, size_t columns, uint64_t rows,
                                    const std::string& path) {
  const auto stream = std::make_shared<Owned<ArrowArrayStream>>(std::move(from));
  return functionStream([stream] { return schemaOf(*stream->get()); },
                        [stream, columns, left = rows, path]() mutable {
                          Owned<ArrowArray> batch = nextBatch(*stream->get(), columns);
                          if (batch) left -= static_cast<uint64_t>(batch->length);
                          if (batch || left == 0) return batch;
                          cannotRead(path, "its pages do not hold the rows that its footer lists");
                        });
}

/// SQL for the values of fields that all come from the file's path. Otherwise it is empty.
std::string partitionValues(const ParquetFiles& files, const std::string& path,
                            std::span<const size_t> fields) {
  const std::map<std::string, std::string> partitions = partitionsOf(path);
  const auto isPartition = [&](size_t i) {
    return i < files.table.schema.size() && partitions.contains(files.schema[i].name);
  };
  if (!files.table.parquetOptions.starts_with(", hive_partitioning = true") ||
      path.find('\\') != std::string::npos || !std::ranges::all_of(fields, isPartition)) {
    return "";
  }
  return join(fields, ", ", [&](size_t i) {
    const auto& [name, type] = files.schema[i];
    const std::string& value = partitions.at(name);
    const bool isNull = isNullPartition(value) || (value.empty() && !type.isString());
    return concat("CAST(system.main.url_decode(", isNull ? "NULL" : quoteString(value), ") AS ",
                  type.name(), ") AS ", quoteName(name));
  });
}

}  // namespace

std::map<std::string, std::string> partitionsOf(const std::string& path) {
  std::map<std::string, std::string> partitions;
  for (const auto& folder : std::filesystem::path(withoutQuery(path)).parent_path()) {
    const std::string& name = folder.native();
    const size_t equals = name.find('=');
    if (equals == 0 || std::ranges::count(name, '=') != 1) continue;
    partitions.emplace(name.substr(0, equals), name.substr(equals + 1));
  }
  return partitions;
}

bool isNullPartition(const std::string& value) {
  return value == "__HIVE_DEFAULT_PARTITION__" || lowerCase(value) == "null";
}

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
    // DuckDB would send several requests to open the file.
    if (const std::string values = file.remote ? partitionValues(files, file.path, fields) : "";
        !values.empty()) {
      return openQuery({plainPath(file.path), files.schema, {}, scratch->database()},
                       concat("(SELECT ", values, " FROM range(", end - begin, "))"))
          ->read(0, fields, stop);
    }
    const TableReference& table = files.table;
    const auto isRowNumber = [](const auto& column) {
      return lowerCase(column.name) == "file_row_number";
    };
    const std::string scan = concat(" FROM system.main.read_parquet(",
                                    quoteString(escapeGlob(file.path)), table.parquetOptions, ')');
    const bool hidesRowNumber = std::ranges::any_of(file.footer().columns, isRowNumber);
    std::string range = hidesRowNumber ? concat(" LIMIT ", end - begin, " OFFSET ", begin)
                                       : concat(" WHERE file_row_number >= ", begin,
                                                " AND file_row_number < ", end);

    // Only the user's database has the secrets, and its settings may be any.
    const auto connection = file.remote ? RemoteFiles::connectFor(*file.remote)
                                        : std::make_shared<Connection>(scratch->database());
    const char* isInOrder =
        "SELECT system.main.current_setting('preserve_insertion_order')::VARCHAR";
    if (file.remote && connection->queryText(isInOrder, stop).at(0).at(0) != "true") {
      if (hidesRowNumber)
        throw InputError("its column file_row_number needs preserve_insertion_order");
      range += " ORDER BY file_row_number ASC";
    }
    // Each part would parse the footer anew.
    if (!file.remote || file.remote->hasEtag()) cacheFooters({&file.path, 1}, *connection, stop);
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
          concat("Cannot read ", plainPath(file.path), ": ", castAltersMessage(name, type));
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
    const auto source = openQuery({plainPath(file.path), schema, files.stamps.only(file.path),
                                   scratch->database(), connection},
                                  concat("(SELECT ", columns, scan, range, ')'));
    return requireRows(source->read(0, fields, stop), fields.size(), end - begin, file.path);
  };
}

}  // namespace kiln
