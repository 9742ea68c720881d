#include "QueryEngine/Adbc/Metadata.h"

#include <array>
#include <numeric>

#include "QueryEngine/Arrow/ArrowStream.h"
#include "QueryEngine/Sql/Lexer.h"
#include "Shared/Text.h"

namespace kiln::adbc {
namespace {

constexpr std::string_view kInfo = R"(
  SELECT code::UINTEGER AS info_name, value AS info_value
  FROM (VALUES
    (0, union_value(string_value := 'Kiln')::UNION(
          string_value VARCHAR, bool_value BOOLEAN, int64_value BIGINT, int32_bitmask INTEGER,
          string_list VARCHAR[], int32_to_int32_list_map MAP(INTEGER, INTEGER[]))),
    (1, union_value(string_value := $version)),
    (3, union_value(bool_value := true)),
    (4, union_value(bool_value := true)),
    (100, union_value(string_value := 'ADBC Kiln Driver')),
    (101, union_value(string_value := $version)),
    (103, union_value(int64_value := 1001000::BIGINT))) AS info(code, value)
  WHERE coalesce(list_contains($codes, code), true))";

constexpr std::string_view kObjects = R"(
  WITH kiln_columns AS (
    SELECT database_name AS c, schema_name AS s, table_name AS t, list({
      column_name: column_name, ordinal_position: column_index::INTEGER, remarks: comment,
      xdbc_data_type: NULL::SMALLINT, xdbc_type_name: data_type,
      xdbc_column_size: numeric_precision::INTEGER, xdbc_decimal_digits: numeric_scale::SMALLINT,
      xdbc_num_prec_radix: numeric_precision_radix::SMALLINT, xdbc_nullable: is_nullable::SMALLINT,
      xdbc_column_def: column_default, xdbc_sql_data_type: NULL::SMALLINT,
      xdbc_datetime_sub: NULL::SMALLINT, xdbc_char_octet_length: NULL::INTEGER,
      xdbc_is_nullable: if(is_nullable, 'YES', 'NO'), xdbc_scope_catalog: NULL::VARCHAR,
      xdbc_scope_schema: NULL::VARCHAR, xdbc_scope_table: NULL::VARCHAR,
      xdbc_is_autoincrement: NULL::BOOLEAN, xdbc_is_generatedcolumn: NULL::BOOLEAN
    } ORDER BY column_index) AS items
    FROM duckdb_columns() WHERE NOT internal AND column_name LIKE $column GROUP BY c, s, t
  ), kiln_constraints AS (
    SELECT database_name AS c, schema_name AS s, table_name AS t, list({
      constraint_name: constraint_name, constraint_type: constraint_type,
      constraint_column_names: constraint_column_names,
      constraint_column_usage: list_transform(referenced_column_names, lambda name: {
        fk_catalog: database_name, fk_db_schema: schema_name, fk_table: referenced_table,
        fk_column_name: name})
    } ORDER BY constraint_index) AS items
    FROM duckdb_constraints() WHERE constraint_type <> 'NOT NULL' GROUP BY c, s, t
  ), kiln_tables AS (
    SELECT c, s, list({
      table_name: t, table_type: table_type,
      table_columns: if($depth >= 4, coalesce(kiln_columns.items, []), NULL),
      table_constraints: if($depth >= 4, coalesce(kiln_constraints.items, []), NULL)
    } ORDER BY t) AS items
    FROM information_schema.tables AS tables(c, s, t)
      LEFT JOIN kiln_columns USING (c, s, t) LEFT JOIN kiln_constraints USING (c, s, t)
    WHERE t LIKE $table AND coalesce(list_contains($types, table_type), true) GROUP BY c, s
  ), kiln_schemas AS (
    SELECT c, list({
      db_schema_name: s, db_schema_tables: if($depth >= 3, coalesce(items, []), NULL)
    } ORDER BY s) AS items
    FROM information_schema.schemata AS schemata(c, s) LEFT JOIN kiln_tables USING (c, s)
    WHERE s LIKE $schema GROUP BY c
  )
  SELECT c AS catalog_name, if($depth >= 2, coalesce(items, []), NULL) AS catalog_db_schemas
  FROM (SELECT database_name AS c FROM duckdb_databases()) LEFT JOIN kiln_schemas USING (c)
  WHERE c LIKE $catalog AND c <> 'system' ORDER BY c)";

/// DuckDB makes sparse unions, and ADBC asks for a dense one: that is, with an offset for each row.
void makeDense(Owned<ArrowArray>& batch, int64_t column) {
  struct Holder {
    Owned<ArrowArray> sparse;
    std::vector<int32_t> offsets;
    std::array<const void*, 2> buffers{};
  };
  const auto holder = std::make_shared<Holder>(std::move(batch));
  holder->offsets.resize(holder->sparse->length);
  std::iota(holder->offsets.begin(), holder->offsets.end(), 0);
  batch = borrow(*holder->sparse, holder);
  ArrowArray& values = *batch->children[column];
  holder->buffers = {values.buffers[0], holder->offsets.data()};
  values.buffers = holder->buffers.data();
  values.n_buffers = 2;
}

}  // namespace

Owned<ArrowArrayStream> driverInfo(DriverConnection& connection,
                                   std::optional<std::span<const uint32_t>> codes) {
  SqlParameter wanted{.type = "BIGINT[]", .name = "codes"};
  if (codes) {
    wanted.text = concat('[', join(*codes, ",", [](uint32_t code) { return concat(code); }), ']');
  }
  Result info = connection.ask(kInfo, {{KILN_VERSION, "VARCHAR", "version"}, wanted});
  const auto original = std::make_shared<Owned<ArrowSchema>>(std::move(info.schema));
  info.schema = borrow(**original, original);  // Which does not own its strings.
  info.schema->children[1]->format = "+ud:0,1,2,3,4,5";
  for (Owned<ArrowArray>& batch : info.batches) makeDense(batch, 1);
  return toArrowStream(std::move(info));
}

Owned<ArrowArrayStream> tableTypes(DriverConnection& connection) {
  return toArrowStream(
      connection.ask("SELECT unnest(['BASE TABLE', 'LOCAL TEMPORARY', 'VIEW']) AS table_type"));
}

Owned<ArrowArrayStream> catalogObjects(DriverConnection& connection, const ObjectFilter& filter) {
  constexpr int kDeepest = 4;
  const int depth = filter.depth == ADBC_OBJECT_DEPTH_ALL ? kDeepest : filter.depth;
  SqlParameter types{.type = "VARCHAR[]", .name = "types"};
  if (filter.tableTypes) types.text = concat('[', join(*filter.tableTypes, ",", quoteString), ']');
  return toArrowStream(connection.ask(kObjects, {{concat(depth), "INTEGER", "depth"},
                                                 {filter.catalog.value_or("%"), "", "catalog"},
                                                 {filter.schema.value_or("%"), "", "schema"},
                                                 {filter.table.value_or("%"), "", "table"},
                                                 {filter.column.value_or("%"), "", "column"},
                                                 types}));
}

Owned<ArrowSchema> tableSchema(DriverConnection& connection, const std::string& qualifiedTable) {
  return schemaOf(
      *toArrowStream(connection.ask(concat("FROM ", qualifiedTable, " LIMIT 0"))).get());
}

}  // namespace kiln::adbc
