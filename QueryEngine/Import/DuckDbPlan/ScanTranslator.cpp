#include <algorithm>
#include <map>

#include "QueryEngine/Import/DuckDbPlan/Relation.h"
#include "Shared/Text.h"

namespace kiln {
namespace {

/// Null for a filter that is only a hint.
// NOLINTNEXTLINE(misc-no-recursion)
ExprPtr translateTableFilter(const Json& filter, const Plan& plan, ColumnId column,
                             ExprPtr value = nullptr) {
  const std::string_view kind = textAt(filter, "filter_type");
  if (kind == "OPTIONAL_FILTER" || kind == "DYNAMIC_FILTER") return nullptr;
  if (column == kPseudoColumn) unsupported("a condition on a hidden column, such as rowid");
  if (kind == "EXPRESSION_FILTER" && !value)
    return translateExpr(member(filter, "expr"), plan, {column});
  if (!value) value = plan.ref(column);
  if (kind == "STRUCT_EXTRACT" && value->type.id() == TypeId::Struct) {
    const Field& field = value->type.members().at(unsignedAt(filter, "child_idx"));
    return translateTableFilter(
        member(filter, "child_filter"), plan, column,
        call("struct_extract", field.type, {value, literal(field.name, TypeId::Varchar)}));
  }
  if (kind == "CONSTANT_COMPARISON") {
    return translateComparison(textAt(filter, "comparison_type"), value,
                               translateConstant(member(filter, "constant")));
  }
  if (kind == "IS_NULL") return call("is_null", TypeId::Boolean, {value});
  if (kind == "IS_NOT_NULL") {
    return call("not", TypeId::Boolean, {call("is_null", TypeId::Boolean, {value})});
  }
  if (kind == "IN_FILTER") {
    std::vector<ExprPtr> args{value};
    for (const Json& item : listAt(filter, "values")) args.push_back(translateConstant(item));
    return call("in", TypeId::Boolean, std::move(args));
  }
  const bool isAnd = kind == "CONJUNCTION_AND";
  if (!isAnd && kind != "CONJUNCTION_OR") unsupported(concat("the scan filter ", kind));

  std::vector<ExprPtr> parts;
  for (const Json& child : listAt(filter, "child_filters")) {
    ExprPtr part = translateTableFilter(child, plan, column, value->isColumn() ? nullptr : value);
    if (!part && !isAnd) return nullptr;
    if (part) parts.push_back(std::move(part));
  }
  if (parts.size() <= 1) return parts.empty() ? nullptr : parts[0];
  return call(isAnd ? "and" : "or", TypeId::Boolean, std::move(parts));
}

/// The options that make one file, read alone, give the columns it has among the others.
std::string parquetArguments(const Json& options) {
  allowOnly(options, "Parquet files",
            {"binary_as_string", "file_row_number", "file_options", "schema",
             "explicit_cardinality", "can_have_nan"});
  const Json& file = member(options, "file_options");
  allowOnly(file, "Parquet files",
            {"filename", "hive_partitioning", "auto_detect_hive_partitioning", "union_by_name",
             "hive_types_autocast", "hive_types_schema", "filename_column"});
  if (!listAt(options, "schema").empty()) unsupported("read_parquet with a schema");

  std::string arguments =
      concat(", hive_partitioning = ", flagAt(file, "hive_partitioning") ? "true" : "false");
  if (const JsonArray& types = listAt(file, "hive_types_schema"); !types.empty()) {
    const auto entry = [](const Json& pair) {
      return concat(quoteString(textAt(pair, "key")), ": ",
                    quoteString(translateType(member(pair, "value")).name()));
    };
    arguments += concat(", hive_types = {", join(types, ", ", entry), '}');
  }
  if (!flagAt(file, "hive_types_autocast")) arguments += ", hive_types_autocast = false";
  if (flagAt(options, "binary_as_string")) arguments += ", binary_as_string = true";
  if (flagAt(options, "file_row_number")) arguments += ", file_row_number = true";
  if (flagAt(file, "filename")) {
    arguments += concat(", filename = ", quoteString(textAt(file, "filename_column")));
  }
  return arguments;
}

TableReference translateReference(const Json& get) {
  TableReference reference{.schema = translateSchema(get)};
  if (textAt(get, "name") == kLentRowsFunction) {
    reference.table =
        std::get<std::string>(translateConstant(listAt(get, "parameters").at(0))->value);
    return reference;
  }
  const Json& data = member(get, "function_data");
  if (textAt(get, "name") == "seq_scan") {
    allowOnly(data, "a table scan",
              {"catalog", "schema", "table", "is_index_scan", "is_create_index", "result_ids"});
    if (flagAt(data, "is_index_scan")) unsupported("index scans");
    reference.catalog = textAt(data, "catalog");
    reference.schemaName = textAt(data, "schema");
    reference.table = textAt(data, "table");
  } else {
    allowOnly(data, "Parquet files",
              {"files", "types", "names", "parquet_options", "table_columns"});
    for (const Json& file : listAt(data, "files")) reference.files.emplace_back(textOf(file));
    const Json& options = member(data, "parquet_options");
    reference.parquetOptions = parquetArguments(options);
    reference.unionByName = flagAt(member(options, "file_options"), "union_by_name");
    // The scan's own names are the query's aliases, which go by position.
    const JsonArray& names = listAt(data, "names");
    if (names.size() != reference.schema.size()) unsupported("a scan with unnamed columns");
    for (size_t i = 0; i < names.size(); ++i) reference.schema[i].name = textOf(names[i]);
  }
  return reference;
}

size_t tablePosition(TableReference reference, std::vector<TableReference>& tables) {
  const auto found = std::ranges::find(tables, reference);
  if (found != tables.end()) return static_cast<size_t>(found - tables.begin());
  tables.push_back(std::move(reference));
  return tables.size() - 1;
}

void checkScan(const Json& get) {
  allowOnly(get, "a scan", kOperatorKeys,
            {"table_index",       "returned_types",     "names",
             "projection_ids",    "table_filters",      "name",
             "arguments",         "original_arguments", "catalog_name",
             "schema_name",       "has_serialize",      "function_data",
             "parameters",        "named_parameters",   "input_table_types",
             "input_table_names", "projected_input",    "column_indexes",
             "extra_info",        "ordinality_idx"});
  allowOnly(member(get, "extra_info"), "a scan", {"file_filters", "total_files", "filtered_files"});
}

}  // namespace

std::vector<Field> translateSchema(const Json& get) {
  const JsonArray& names = listAt(get, "names");
  const JsonArray& types = listAt(get, "returned_types");
  if (names.size() != types.size()) unsupported("a scan with unnamed columns");
  std::vector<Field> schema;
  for (size_t i = 0; i < names.size(); ++i) {
    schema.push_back({std::string(textOf(names[i])), translateType(types[i])});
  }
  return schema;
}

Relation projectScan(const Json& get, NodePtr source, Plan& plan,
                     FunctionRef<ColumnId(size_t)> columnOf) {
  checkScan(get);
  const auto bind = [&, fields = listAt(get, "names").size()](uint64_t field) {
    return field < fields ? columnOf(field) : kPseudoColumn;
  };
  Columns columns;
  for (const Json& column : listAt(get, "column_indexes")) {
    if (textAt(column, "index_type") != "FULL_READ") unsupported("fields of nested columns");
    columns.push_back(bind(unsignedAt(column, "index")));
  }
  if (columns.empty()) columns.push_back(kPseudoColumn);

  std::vector<ExprPtr> conditions;
  for (const Json& entry : listAt(member(get, "table_filters"), "filters")) {
    const ColumnId column = bind(unsignedAt(entry, "key"));
    if (ExprPtr condition = translateTableFilter(member(entry, "value"), plan, column)) {
      conditions.push_back(std::move(condition));
    }
  }
  return {filtered(std::move(source), conditions),
          selectColumns(columns, listAt(get, "projection_ids"))};
}

Relation translateScan(const Json& get, TranslatedPlan& target) {
  const std::string_view function = textAt(get, "name");
  if (function != "seq_scan" && function != "parquet_scan" && function != "read_parquet" &&
      function != kLentRowsFunction) {
    unsupported(concat("the table function ", function));
  }
  if (unsignedAt(get, "ordinality_idx") != UINT64_MAX) unsupported("WITH ORDINALITY");
  if (!listAt(get, "children").empty()) unsupported(concat("a lateral ", function));

  const std::vector<Field> schema = translateSchema(get);
  NodePtr source = makeNode(Scan{.table = tablePosition(translateReference(get), target.tables)});
  std::vector<Scan::Binding>& bindings = source->as<Scan>()->columns;
  return projectScan(get, std::move(source), target.plan, [&](size_t field) {
    const auto place = std::ranges::lower_bound(bindings, field, {}, &Scan::Binding::field);
    if (place != bindings.end() && place->field == field) return place->column;
    return bindings
        .insert(place, {field, target.plan.addColumn(schema[field].name, schema[field].type)})
        ->column;
  });
}

}  // namespace kiln
