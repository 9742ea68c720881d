#include <algorithm>
#include <map>

#include "QueryEngine/Import/DuckDbPlan/Relation.h"
#include "Shared/Text.h"

namespace kiln {
namespace {

constexpr uint64_t kNoPosition = std::numeric_limits<uint64_t>::max();

/// Null for a filter that is only a hint.
// NOLINTNEXTLINE(misc-no-recursion)
ExprPtr translateTableFilter(const Json& filter, const Plan& plan, ColumnId column) {
  const std::string_view kind = textAt(filter, "filter_type");
  if (kind == "OPTIONAL_FILTER" || kind == "DYNAMIC_FILTER") return nullptr;
  if (column == kPseudoColumn) unsupported("filters on pseudo-columns");
  if (kind == "EXPRESSION_FILTER") return translateExpr(member(filter, "expr"), plan, {column});

  const ExprPtr value = plan.ref(column);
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
    ExprPtr part = translateTableFilter(child, plan, column);
    if (!part && !isAnd) return nullptr;
    if (part) parts.push_back(std::move(part));
  }
  if (parts.size() <= 1) return parts.empty() ? nullptr : parts[0];
  return call(isAnd ? "and" : "or", TypeId::Boolean, std::move(parts));
}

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

Series translateSeries(const Json& get, ColumnId column) {
  const std::string_view name = textAt(get, "name");
  if (!listAt(get, "children").empty()) unsupported(concat(name, " with computed arguments"));
  std::vector<Int128> args;
  for (const Json& parameter : listAt(get, "parameters")) {
    const ExprPtr value = translateConstant(parameter);
    if (value->type != TypeId::Int64) unsupported(concat(name, " over ", value->type.name()));
    if (isNull(value->value)) return {column, 0, 1, 0};
    args.push_back(std::get<Int128>(value->value));
  }
  if (args.size() == 1) args.insert(args.begin(), 0);
  if (args.size() == 2) args.push_back(1);
  if (args.size() != 3 || args[2] == 0) unsupported(concat(name, " with these arguments"));

  const Int128 stride = args[2] < 0 ? -args[2] : args[2];
  const Int128 distance =
      (args[2] < 0 ? args[0] - args[1] : args[1] - args[0]) + (name == "range" ? 0 : 1);
  const Int128 count = distance <= 0 ? 0 : (distance + stride - 1) / stride;
  if (count > std::numeric_limits<int64_t>::max()) unsupported(concat("so long a ", name));
  return {column, static_cast<int64_t>(args[0]), static_cast<int64_t>(args[2]),
          static_cast<uint64_t>(count)};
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
  if (unsignedAt(get, "ordinality_idx") != kNoPosition) unsupported("WITH ORDINALITY");
  if (!listAt(get, "projected_input").empty()) unsupported("lateral table functions");
}

}  // namespace

Relation translateScan(const Json& get, TranslatedPlan& target) {
  const std::string_view function = textAt(get, "name");
  const bool isSeries = function == "range" || function == "generate_series";
  if (!isSeries && function != "seq_scan" && function != "parquet_scan" &&
      function != "read_parquet" && function != kLentRowsFunction) {
    unsupported(concat("the table function ", function));
  }
  checkScan(get);

  Plan& plan = target.plan;
  const std::vector<Field> schema = translateSchema(get);
  std::map<uint64_t, ColumnId> bound;
  const auto bind = [&](uint64_t field) {
    if (field >= schema.size()) return kPseudoColumn;
    const auto [entry, isNew] = bound.try_emplace(field);
    if (isNew) entry->second = plan.addColumn(schema[field].name, schema[field].type);
    return entry->second;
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

  NodePtr source;
  if (isSeries) {
    source = makeNode(translateSeries(get, bind(0)));
  } else {
    Scan scan{.table = tablePosition(translateReference(get), target.tables)};
    for (const auto& [field, column] : bound) scan.columns.push_back({field, column});
    source = makeNode(std::move(scan));
  }
  return {filtered(std::move(source), conditions),
          selectColumns(columns, listAt(get, "projection_ids"))};
}

}  // namespace kiln
