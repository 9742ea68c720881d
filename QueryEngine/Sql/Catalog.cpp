#include "QueryEngine/Sql/Catalog.h"

#include <algorithm>
#include <array>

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
  static constexpr std::array kRead{"TimeZone", "Calendar", "disabled_optimizers", "search_path",
                                    "preserve_insertion_order"};
  const auto assumed = [](const auto& setting) { return settingAsText(setting.first); };
  const std::vector<std::string> row =
      connection
          .queryText(concat("SELECT ", join(kRead, ", ", settingAsText),
                            ", system.main.current_database(), system.main.version(), ",
                            join(kAssumedSettings, ", ", assumed)),
                     stop)
          .at(0);
  Settings settings{.timeZone = row[0],
                    .calendar = row[1],
                    .disabledOptimizers = row[2],
                    .currentDatabase = row[5],
                    .defaultSearchPath = row[3].empty() || row[3] == row[5] + ".main",
                    .scansInOrder = row[4] == "true"};
  if (const std::string& version = row[6]; !version.starts_with("v1.5.")) {
    settings.whyNotNative = concat("Kiln reads the plans of DuckDB 1.5, and this is ", version);
  }
  size_t position = row.size() - kAssumedSettings.size();
  for (const auto& [name, expected] : kAssumedSettings) {
    const std::string& value = row[position++];
    if (value != expected) {
      settings.whyNotNative = concat("Kiln does not support the setting ", name, " = ", value);
    }
  }
  return settings;
}

bool isReader(const Token& token) {
  const std::string name = token.kind == Token::Kind::String ? "" : lowerCase(token.text);
  return name == "read_parquet" || name == "parquet_scan" || name == "read_csv" ||
         name == "read_csv_auto";
}

void watchPath(const std::string& path, Dependencies& found) {
  if (!found.files.addPattern(path)) found.reusable = false;
}

void noteFiles(const Tokens& tokens, size_t position, Dependencies& found) {
  const Token& token = tokens[position];
  const std::string lower = lowerCase(token.text);
  const bool isCall = position + 1 < tokens.size() && tokens[position + 1].is("(");
  if (isCall && isReader(token)) {
    found.mayReadCsv |= lower.starts_with("read_csv");
    const auto paths = literalPaths(tokens, position + 1);
    if (!paths) found.reusable = false;
    for (const std::string& path : paths.value_or(std::vector<std::string>())) {
      watchPath(path, found);
    }
  } else if (isCall && (lower == "query" || lower == "query_table")) {
    found.reusable = false;  // They bind a string, which could name anything.
  } else if (token.kind != Token::Kind::Word && (lower.ends_with(".parquet") || isCsvPath(lower))) {
    found.mayReadCsv |= isCsvPath(lower);
    watchPath(token.text, found);
  }
}

}  // namespace

bool Settings::timeZoneIsUtc() const {
  static constexpr std::array kNames{"utc", "etc/utc", "gmt", "etc/gmt", "zulu", "universal"};
  return calendar == "gregorian" && std::ranges::count(kNames, lowerCase(timeZone)) != 0;
}

Catalog::Catalog(std::shared_ptr<Connection> connection, bool isFile)
    : connection_(std::move(connection)) {
  if (!isFile) macros_.emplace();
}

void Catalog::outdate(const Statement& statement) {
  const std::string& verb = statement.verb();
  if (verb == "insert" || verb == "update" || verb == "delete") return;
  if (verb == "copy" && !statement.mentions("database")) return;
  relations_.reset();
  if (verb != "create" && verb != "drop" && verb != "alter") settings_.reset();

  // Listing macros takes DuckDB tens of milliseconds.
  const bool mayAddMacros = statement.mentions("macro") || statement.mentions("function") ||
                            verb == "attach" || verb == "import" || verb == "copy" ||
                            statement.mentions("import_database");
  if (mayAddMacros || (macros_ && !macros_->empty() && !statement.tablesChanged())) macros_.reset();
}

const Settings& Catalog::settings(const StopToken& stop) {
  if (!settings_) settings_ = fetchSettings(*connection_, stop);
  return *settings_;
}

const Catalog::Relations& Catalog::relations(const StopToken& stop) {
  if (relations_) return *relations_;
  const std::string sql =
      "SELECT view_name, database_name, schema_name, sql FROM system.main.duckdb_views() "
      "WHERE NOT internal UNION ALL "
      "SELECT table_name, database_name, '', '' FROM system.main.duckdb_tables()";
  Relations relations;
  for (const auto& row : connection_->queryText(sql, stop)) {
    if (row[2].empty()) {
      relations.tableDatabases.emplace(lowerCase(row[0]), row[1]);
    } else {
      relations.views.emplace(lowerCase(row[0]), View{row[1], row[2], row[3]});
    }
  }
  return relations_.emplace(std::move(relations));
}

const Catalog::Macros& Catalog::macros(const StopToken& stop) {
  if (macros_) return *macros_;
  const std::string sql =
      "SELECT function_name, macro_definition FROM system.main.duckdb_functions() "
      "WHERE NOT internal AND macro_definition IS NOT NULL";
  Macros macros;
  for (const auto& row : connection_->queryText(sql, stop))
    macros.emplace(lowerCase(row[0]), row[1]);
  return macros_.emplace(std::move(macros));
}

Dependencies Catalog::dependencies(const Tokens& tokens, const StopToken& stop) {
  const Macros& allMacros = macros(stop);
  const auto& views = relations(stop).views;
  Dependencies found;
  std::vector<std::string> definitions;
  const auto scan = [&](const Tokens& text) {
    for (size_t i = 0; i < text.size(); ++i) {
      if (!text[i].canBeName()) continue;
      noteFiles(text, i, found);
      const std::string name = lowerCase(text[i].text);
      // A column may be named age; the function of one argument reads the clock.
      const bool isCall = i + 1 < text.size() && text[i + 1].is("(");
      if (readsClock(name) || (name == "age" && isCall)) found.reusable = false;
      if (!found.names.insert(name).second) continue;
      for (auto [view, end] = views.equal_range(name); view != end; ++view) {
        definitions.push_back(view->second.definition);
      }
      // A macro's default arguments are not listed, and could read the clock.
      for (auto [macro, end] = allMacros.equal_range(name); macro != end; ++macro) {
        definitions.push_back(macro->second);
        found.reusable = false;
      }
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
  for (auto [view, end] = relations(stop).views.equal_range(name); view != end; ++view) {
    found.push_back(view->second.definition);
  }
  for (auto [macro, end] = macros(stop).equal_range(name); macro != end; ++macro) {
    found.push_back(macro->second);
  }
  return found;
}

bool Catalog::hasRelation(const std::string& name, const StopToken& stop) {
  const Relations& all = relations(stop);
  return all.views.contains(lowerCase(name)) || all.tableDatabases.contains(lowerCase(name));
}

const View* Catalog::findView(const std::string& catalog, const std::string& schema,
                              const std::string& name, const StopToken& stop) {
  const Settings& current = settings(stop);
  const Relations& all = relations(stop);
  if (!current.defaultSearchPath || !catalog.empty()) return nullptr;
  if (!schema.empty() && lowerCase(schema) != "main") return nullptr;

  const std::string key = lowerCase(name);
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

bool isCsvPath(std::string_view path) {
  std::string lower = lowerCase(path);
  if (lower.ends_with(".gz") || lower.ends_with(".zst")) lower.resize(lower.rfind('.'));
  return lower.ends_with(".csv") || lower.ends_with(".tsv");
}

std::vector<std::string> expandGlob(const std::string& pattern, Connection& connection,
                                    const StopToken& stop) {
  std::vector<std::string> files;
  const std::string sql = concat("SELECT file FROM system.main.glob(", pattern, ')');
  for (const auto& row : connection.queryText(sql, stop)) files.push_back(row[0]);
  return files;
}

std::optional<std::vector<std::string>> literalPaths(const Tokens& tokens, size_t open) {
  std::vector<std::string> paths;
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
