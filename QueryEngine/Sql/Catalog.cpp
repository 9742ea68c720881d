#include "QueryEngine/Sql/Catalog.h"

#include <algorithm>
#include <array>

#include "QueryEngine/Readers/Credentials.h"
#include "Shared/Text.h"

namespace kiln {
namespace {

/// Settings whose effect a plan does not show, with the values that Kiln assumes.
constexpr std::array<std::pair<std::string_view, std::string_view>, 6> kAssumedSettings{
    {{"ieee_floating_point_ops", "true"},
     {"scalar_subquery_error_on_multiple_rows", "true"},
     {"integer_division", "false"},  // json_serialize_plan parses without it.
     {"default_collation", ""},
     {"file_search_path", ""},
     {"home_directory", ""}}};

std::string settingAsText(std::string_view name) {
  return concat("system.main.current_setting('", name, "')::VARCHAR");
}

Settings fetchSettings(Connection& connection, const StopToken& stop) {
  static constexpr std::array kRead{"TimeZone",
                                    "Calendar",
                                    "disabled_optimizers",
                                    "search_path",
                                    "preserve_insertion_order",
                                    "default_order",
                                    "default_null_order",
                                    "pivot_filter_threshold"};
  const auto assumed = [](const auto& setting) { return settingAsText(setting.first); };
  const std::vector<std::string> row =
      connection
          .queryText(concat("SELECT ", join(kRead, ", ", settingAsText),
                            ", system.main.current_database(), system.main.version(), ",
                            join(kAssumedSettings, ", ", assumed)),
                     stop)
          .at(0);
  Settings settings{
      .timeZone = row[0],
      .calendar = row[1],
      .disabledOptimizers = row[2],
      .pivotThreshold = row[7],
      .currentDatabase = row[8],
      .defaultSearchPath = row[3].empty() || row[3] == row[8] + ".main",
      .scansInOrder = row[4] == "true",
      .sortsAsUsual = lowerCase(row[5]).starts_with("asc") && lowerCase(row[6]) == "nulls_last"};
  if (const std::string& version = row[9]; !version.starts_with("v1.5.")) {
    settings.whyNotNative = concat("Kiln reads the plans of DuckDB 1.5, and this is ", version);
  }
  if (const auto paths = std::span(row).last(2); !paths[0].empty() || !paths[1].empty()) {
    settings.forFindingFiles = concat("SET file_search_path = ", quoteString(paths[0]),
                                      "; SET home_directory = ", quoteString(paths[1]));
  }
  size_t position = row.size() - kAssumedSettings.size();
  for (const auto& [name, expected] : kAssumedSettings) {
    const std::string& value = row[position++];
    if (value != expected) {
      settings.whyNotNative +=
          concat(settings.whyNotNative.empty() ? "Kiln does not support" : "; nor", " the setting ",
                 name, " = ", value);
    }
  }
  return settings;
}

bool hasExtension(std::string_view path, std::initializer_list<std::string_view> extensions) {
  std::string lower = lowerCase(withoutQuery(path));
  if (lower.ends_with(".gz") || lower.ends_with(".zst")) lower.resize(lower.rfind('.'));
  return std::ranges::any_of(extensions,
                             [&](auto extension) { return lower.ends_with(extension); });
}

/// @param readerEnd  The position at which the latest call of a reader ends.
void noteFiles(const Tokens& tokens, size_t position, size_t& readerEnd, Dependencies& found,
               Catalog& catalog, const StopToken& stop) {
  const auto noteUrl = [&](const std::string& path) {
    found.mayBeRemote |= isUrl(path);
    found.namesCredentials |= isUrl(path) && plainPath(path) != path;
  };
  const Token& token = tokens[position];
  const std::string lower = lowerCase(token.text);
  const bool isParquet = withoutQuery(lower).ends_with(".parquet");
  if (isUrl(lower) && (isParquet || isCsvPath(lower) || isJsonPath(lower))) noteUrl(token.text);
  if (token.kind == Token::Kind::String || !opensCall(tokens, position)) {
    if (token.kind == Token::Kind::Word || position < readerEnd) return;
    if (isParquet) found.files.addPattern(token.text);
    if (isJsonPath(lower) || hasExtension(lower, {".duckdb", ".ddb", ".db", ".xlsx"})) {
      found.callsTextReader |= isJsonPath(lower);
      found.reusable = false;
      found.mayReadPipe |= isPipe(token.text);
    }
    found.namesCsvFile |= isCsvPath(lower) && (position == 0 || !tokens[position - 1].is("to"));
  } else if (lower.starts_with("read_") || lower.starts_with("parquet_") || lower == "sniff_csv") {
    readerEnd = closingParenthesis(tokens, position + 1);
    found.callsTextReader |= isTextReader(lower);
    found.needsHiddenReader |= callsHiddenReader(tokens, position);
    const auto paths = catalog.pathsOf(tokens, position + 1, stop);
    found.mayBeRemote |= !paths;
    if (!paths) found.reusable = false;
    found.mayReadPipe |= !paths && lower.find("parquet") == std::string::npos;
    for (const std::string& path : paths.value_or(std::vector<std::string>())) {
      noteUrl(path);
      found.mayReadPipe |= isPipe(path);
      found.files.addPattern(path);
    }
    // Only the files that a plan scans are watched, and the plan of these may scan none.
    if (!lower.ends_with("_parquet") && lower != "parquet_scan" && !isTextReader(lower))
      found.reusable = false;
  } else if (lower == "query" || lower == "query_table") {
    found.reusable = false;  // They bind a string, which could name anything.
  }
}

/// Whether the call that opens here has an ORDER BY of its own, or a window.
bool isOrderedCall(const Tokens& tokens, size_t position) {
  size_t at = position + 2;
  for (; at < tokens.size() && !tokens[at].is(")"); ++at) {
    if (tokens[at].is("order")) return true;
    if (tokens[at].is("(")) at = closingParenthesis(tokens, at);
  }
  ++at;
  if (at < tokens.size() && tokens[at].is("filter")) at = closingParenthesis(tokens, at + 1) + 1;
  return at < tokens.size() && tokens[at].isAnyOf({"over", "within", "export_state"});
}

/// In lower case.
std::optional<std::string> createdView(const Statement& statement) {
  const Tokens& tokens = statement.tokens();
  const auto object = std::ranges::find_if_not(tokens, [](const Token& token) {
    return token.isAnyOf({"create", "or", "replace", "temp", "temporary"});
  });
  const auto end = std::find_if(object, tokens.end(),
                                [](const Token& token) { return token.isAnyOf({"as", "("}); });
  if (statement.verb() != "create" || end == tokens.end() || !object->is("view")) return {};
  return lowerCase(std::prev(end)->text);
}

}  // namespace

std::pair<std::string, std::string> partsOfView(const std::string& definition) {
  const Tokens tokens = tokenize(definition);
  const auto as = std::ranges::find_if(tokens, [](const Token& token) { return token.is("as"); });
  if (as == tokens.end()) return {};
  const auto open =
      std::find_if(tokens.begin(), as, [](const Token& token) { return token.is("("); });
  return {definition.substr(open->begin, as->begin - open->begin),
          Statement(definition.substr(as->end)).text()};
}

bool mayRetypeNumbers(const Tokens& definition) {
  return std::ranges::any_of(definition, [](const Token& token) {
    return token.kind == Token::Kind::Number && token.text.find('.') != std::string::npos;
  });
}

Catalog::Catalog(std::shared_ptr<Connection> connection, bool isFile, uint64_t& macroVersion)
    : connection_(std::move(connection)), macroVersion_(macroVersion) {
  if (isFile) return;
  relations_.emplace();
  macros_.emplace();
}

void Catalog::outdate(const Statement& statement) {
  const std::string& verb = statement.verb();
  if (verb == "prepare" && statement.tokens().size() > 1) {
    prepared_[lowerCase(statement.tokens()[1].text)] = statement.text();
  }
  if (statement.changesRows()) return;
  if (verb == "copy" && !statement.mentions("database")) return;
  if (verb != "set" && verb != "begin") indexes_.clear();
  // Listing takes as long as there are tables, and most statements ask only for definitions. A
  // table has none, unless AS generates a column.
  const bool keepsDefinitions = statement.createsTable()
                                    ? statement.innerQuery() || !statement.mentions("as")
                                    : verb == "drop" && statement.mentions("table");
  if (auto names = statement.tablesChanged(); names && keepsDefinitions && relations_) {
    relations_->outdatedTables.merge(*names);
  } else if (const auto view = createdView(statement); view && relations_) {
    relations_->outdated.insert(*view);
  } else if (verb != "set" && verb != "reset" && verb != "begin") {
    relations_.reset();
  }
  const bool setsVariable =
      verb == "set" && statement.tokens().size() > 2 && statement.tokens()[1].is("variable");
  if (verb != "create" && verb != "drop" && verb != "alter" && !setsVariable) settings_.reset();

  // Listing macros takes DuckDB tens of milliseconds.
  const bool mayAddMacros = statement.mentions("macro") || statement.mentions("function") ||
                            verb == "attach" || verb == "import" || verb == "copy" ||
                            statement.mentions("import_database");
  if (mayAddMacros || (macros_ && !macros_->empty() && !statement.tablesChanged())) macros_.reset();
  if (mayAddMacros || verb == "detach" || (verb == "drop" && !statement.tablesChanged())) {
    ++macroVersion_;
    changedMacros_ = true;
  }
}

void Catalog::catchUp() {
  settings_.reset();
  relations_.reset();
  indexes_.clear();
  if (std::exchange(knownMacroVersion_, macroVersion_) == macroVersion_) return;
  macros_.reset();
  othersChangedMacros_ = true;
}

void Catalog::endTransaction() {
  if (std::exchange(changedMacros_, false)) ++macroVersion_;
  if (std::exchange(othersChangedMacros_, false)) macros_.reset();
}

void Catalog::outdateView(const std::string& name) {
  if (relations_) relations_->outdated.insert(lowerCase(name));
}

void Catalog::outdateAll() {
  settings_.reset();
  relations_.reset();
  indexes_.clear();
  macros_.reset();
}

const Settings& Catalog::settings(const StopToken& stop) {
  if (!settings_) settings_ = fetchSettings(*connection_, stop);
  return *settings_;
}

const Catalog::Relations& Catalog::relations(const std::string& name, const StopToken& stop) {
  if (relations_ && !relations_->outdated.contains(name)) return *relations_;
  const std::string sql =
      "SELECT view_name, database_name, schema_name, sql FROM system.main.duckdb_views() "
      "WHERE NOT internal UNION ALL "
      "SELECT table_name, database_name, '', sql FROM system.main.duckdb_tables()";
  Relations relations;
  for (const auto& row : connection_->queryText(sql, stop)) {
    if (row[2].empty()) {
      relations.tableDatabases.emplace(lowerCase(row[0]), row[1]);
      if (row[3].find(" GENERATED ") != std::string::npos) {
        relations.generatingTables.emplace(lowerCase(row[0]), row[3]);
      }
    } else {
      relations.views.emplace(lowerCase(row[0]), View{row[1], row[2], row[3]});
    }
  }
  return relations_.emplace(std::move(relations));
}

const Catalog::Relations& Catalog::relationsAndTables(const std::string& name,
                                                      const StopToken& stop) {
  if (relations_ && relations_->outdatedTables.contains(name)) relations_.reset();
  return relations(name, stop);
}

const Catalog::Macros& Catalog::macros(const StopToken& stop) {
  if (macros_) return *macros_;
  const std::string sql =
      "SELECT function_name, macro_definition FROM system.main.duckdb_functions() "
      "WHERE NOT internal AND macro_definition IS NOT NULL AND function_name <> 'read_csv_auto'";
  Macros macros;
  for (const auto& row : connection_->queryText(sql, stop))
    macros.emplace(lowerCase(row[0]), row[1]);
  return macros_.emplace(std::move(macros));
}

Dependencies Catalog::dependencies(const Tokens& tokens, const StopToken& stop) {
  Dependencies found;
  std::vector<std::string> definitions;
  const auto scan = [&](const Tokens& text) {
    size_t readerEnd = 0;
    for (size_t i = 0; i < text.size(); ++i) {
      if (!text[i].canBeName()) continue;
      noteFiles(text, i, readerEnd, found, *this, stop);
      const std::string name = lowerCase(text[i].text);
      // A column may be named age; the function of one argument reads the clock.
      if (readsClock(name) || (name == "age" && opensCall(text, i))) found.reusable = false;
      // These become constants that describe files.
      if (text[i].isAnyOf({"describe", "show", "summarize"})) found.reusable = false;
      if (opensCall(text, i) && (name == "query" || isOrderedCall(text, i)))
        found.orderedCalls.insert(name == "query" ? "" : name);
      if (!found.names.insert(name).second) continue;
      found.writesOtherTables |= name == "store_rejects" || name.starts_with("rejects_") ||
                                 name == "dbgen" || name == "dsdgen";
      // A macro's default arguments are not listed, and could read the clock.
      if (macros(stop).contains(name)) found.reusable = false;
      std::ranges::move(definitionsOf(name, stop), std::back_inserter(definitions));
    }
  };
  scan(tokens);
  while (!definitions.empty()) {
    const Tokens definition = tokenize(definitions.back());
    definitions.pop_back();
    scan(definition);
  }
  return found;
}

std::vector<std::string> Catalog::definitionsOf(const std::string& name, const StopToken& stop) {
  std::vector<std::string> found;
  for (auto [view, end] = relations(name, stop).views.equal_range(name); view != end; ++view) {
    found.push_back(view->second.definition);
  }
  for (const Macros* named : {&macros(stop), &relations(name, stop).generatingTables}) {
    for (auto [entry, end] = named->equal_range(name); entry != end; ++entry)
      found.push_back(entry->second);
  }
  if (prepared_.contains(name)) found.push_back(prepared_.at(name));
  return found;
}

bool Catalog::hasIndexFor(const Statement::Lookup& lookup, const StopToken& stop) {
  if (relations(lookup.table, stop).views.contains(lookup.table)) return false;
  if (!indexes_.contains(lookup.table)) {
    const std::string ofTable = " WHERE lower(table_name) = " + quoteString(lookup.table);
    std::multimap<std::string, bool> columns;
    for (const auto& row : connection_->queryText(
             concat(
                 "SELECT constraint_column_names[1], (len(constraint_column_names) = 1)::VARCHAR "
                 "FROM system.main.duckdb_constraints()",
                 ofTable,
                 " AND constraint_type IN ('PRIMARY KEY', 'UNIQUE') UNION ALL "
                 "SELECT trim(expressions::VARCHAR, '[]\"'''), is_unique::VARCHAR "
                 "FROM system.main.duckdb_indexes()",
                 ofTable),
             stop)) {
      columns.emplace(lowerCase(row[0]), row[1] == "true");
    }
    indexes_[lookup.table] = std::move(columns);
  }
  return std::ranges::any_of(indexes_[lookup.table], [&](const auto& index) {
    return lookup.columns.contains(index.first) && (index.second || !lookup.callsFunctions);
  });
}

bool Catalog::hasRelation(const std::string& name, const StopToken& stop) {
  const Relations& all = relationsAndTables(lowerCase(name), stop);
  return all.views.contains(lowerCase(name)) || all.tableDatabases.contains(lowerCase(name));
}

const View* Catalog::findView(std::span<const std::string> name, const StopToken& stop) {
  const Settings& current = settings(stop);
  const std::string key = lowerCase(name.back());
  if (!relations(key, stop).views.contains(key)) return nullptr;
  const Relations& all = relationsAndTables(key, stop);
  if (!current.defaultSearchPath || name.size() > 2 ||
      (name.size() == 2 && lowerCase(name[0]) != "main"))
    return nullptr;

  for (const std::string& database : {std::string("temp"), current.currentDatabase}) {
    for (auto [view, end] = all.views.equal_range(key); view != end; ++view) {
      if (view->second.database == database && view->second.schema == "main") return &view->second;
    }
    for (auto [table, end] = all.tableDatabases.equal_range(key); table != end; ++table) {
      if (table->second == database) return nullptr;
    }
  }
  return nullptr;
}

std::vector<SqlColumn> describeQuery(const std::string& query, Connection& connection,
                                     const StopToken& stop) {
  std::vector<SqlColumn> columns;
  for (const auto& row : connection.queryText("DESCRIBE " + query, stop)) {
    columns.push_back({row[0], row[1]});
  }
  return columns;
}

bool callsHiddenReader(const Tokens& tokens, size_t position) {
  return opensCall(tokens, position) && lowerCase(tokens[position].text) == "read_csv_auto" &&
         (position == 0 || !tokens[position - 1].is("."));
}

bool readsClock(std::string_view name) {
  // Settings, variables and the search path change only by a statement, which drops every plan.
  static constexpr std::array<std::string_view, 17> kNames{"ago",
                                                           "current_date",
                                                           "current_localtime",
                                                           "current_localtimestamp",
                                                           "current_time",
                                                           "current_timestamp",
                                                           "get_current_time",
                                                           "get_current_timestamp",
                                                           "getenv",
                                                           "localtime",
                                                           "localtimestamp",
                                                           "now",
                                                           "pg_conf_load_time",
                                                           "pg_postmaster_start_time",
                                                           "today",
                                                           "transaction_timestamp",
                                                           "txid_current"};
  return std::ranges::count(kNames, name) != 0;
}

bool isCsvPath(std::string_view path) { return hasExtension(path, {".csv", ".tsv"}); }

bool isJsonPath(std::string_view path) {
  return hasExtension(path, {".json", ".jsonl", ".ndjson"});
}

bool isTextReader(std::string_view function) {
  if (function.ends_with("_auto")) function.remove_suffix(5);
  return function == "read_csv" || function == "read_json" || function == "read_ndjson";
}

std::vector<std::string> expandGlob(const std::string& pattern, Connection& connection,
                                    const StopToken& stop) {
  std::vector<std::string> files;
  const std::string sql = concat("SELECT file FROM system.main.glob(", pattern, ')');
  for (const auto& row : connection.queryText(sql, stop)) files.push_back(row[0]);
  return files;
}

std::optional<std::vector<std::string>> Catalog::pathsOf(const Tokens& tokens, size_t open,
                                                         const StopToken& stop) {
  std::vector<std::string> paths;
  // As in getvariable('files'), or CAST($1 AS VARCHAR[]).
  const size_t close =
      opensCall(tokens, open + 1) ? closingParenthesis(tokens, open + 2) : tokens.size();
  const bool isAlone = close + 1 < tokens.size() && tokens[close + 1].isAnyOf({",", ")"}) &&
                       tokens[open + 3].kind == Token::Kind::String;
  const bool isVariable = isAlone && close == open + 4 && tokens[open + 1].is("getvariable");
  const bool isList =
      isAlone && close == open + 8 && tokens[open + 1].is("cast") && tokens[open + 5].is("varchar");
  if (isVariable || isList) {
    const std::string text = quoteString(tokens[open + 3].text);
    const std::string value = isList ? concat("TRY_CAST(", text, " AS VARCHAR[])")
                                     : concat("system.main.getvariable(", text, ')');
    const std::string type =
        connection_->queryText(concat("SELECT system.main.typeof(", value, ')'), stop).at(0).at(0);
    if (type != "VARCHAR" && type != "VARCHAR[]") return std::nullopt;
    const char* each = type == "VARCHAR" ? "(" : "system.main.unnest(";
    for (auto& row : connection_->queryText(concat("SELECT ", each, value, ')'), stop))
      paths.push_back(std::move(row[0]));
    return paths;
  }
  int depth = 0;
  for (size_t i = open + 1; i < tokens.size(); ++i) {
    const Token& token = tokens[i];
    if (depth == 0 && token.isAnyOf({",", ")"})) return paths;
    if (token.kind == Token::Kind::String) {
      paths.push_back(token.text);
    } else if (token.isAnyOf({"[", "("})) {
      ++depth;
    } else if (token.isAnyOf({"]", ")"})) {
      --depth;
    } else if (!token.isAnyOf({",", "main", ".", "list_value"})) {  // As a view spells a list.
      break;
    }
  }
  return std::nullopt;
}

}  // namespace kiln
