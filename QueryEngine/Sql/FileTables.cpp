#include "QueryEngine/Sql/FileTables.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <set>

#include "QueryEngine/Sql/CsvInspector.h"
#include "QueryEngine/Sql/FromClause.h"
#include "QueryEngine/Sql/Paths.h"
#include "Shared/Text.h"
#include "kiln/Error.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;

/// The part of a statement that DuckDB can parse as a query.
std::optional<Statement::Span> queryIn(const Statement& statement) {
  const Tokens& tokens = statement.tokens();
  const size_t end = statement.text().size();
  if (statement.verb() != "explain" && statement.onlyReads()) return Statement::Span{0, end};
  if (const auto inner = statement.innerQuery()) return inner;
  if (statement.verb() != "create" || !statement.mentions("view")) return std::nullopt;
  const auto as = std::ranges::find_if(tokens, [](const Token& token) { return token.is("as"); });
  return as == tokens.end() ? std::nullopt : std::optional(Statement::Span{as->end, end});
}

}  // namespace

void FileTables::add(const std::string& table, const std::string& path, const StopToken& stop) {
  if (table.empty()) throw InputError(concat("The table for ", path, " needs a name"));
  std::error_code error;
  Registration entry{.table = table, .path = fs::absolute(expandHome(path), error).string()};
  static_cast<void>(entry.files.addPattern(entry.path));  // At worst the options stay as they are.
  const std::string pattern = patternFor(entry.path);
  const std::vector<std::string> files =
      path.empty() ? std::vector<std::string>() : expandGlob(pattern, connection_, stop);
  if (files.empty()) {
    throw InputError(concat(isGlob(path) ? "No file matches " : "No such file: ", path));
  }
  for (const std::string& file : files) entry.files.add(file);

  const bool isParquet = isParquetFile(files[0]);
  std::string relation = isParquet ? "" : csvRelation(pattern, files, stop);
  if (relation.empty()) relation = concat(isParquet ? "read_parquet(" : "read_csv(", pattern, ')');
  const Statement create(
      concat("CREATE OR REPLACE TEMP VIEW ", quoteName(table), " AS FROM ", relation));
  catalog_.outdate(create);
  connection_.execute(parquet_.check(create, stop).value_or(create).text(), stop);
  registrations_[lowerCase(table)] = std::move(entry);
}

void FileTables::noteDefinitions(const StopToken& stop) {
  for (auto& [name, entry] : registrations_) {
    if (!entry.definition) entry.definition = definitionOf(entry.table, stop);
  }
}

bool FileTables::isReplaced(const Registration& entry, const StopToken& stop) {
  return entry.definition && *entry.definition != definitionOf(entry.table, stop);
}

bool FileTables::remove(const std::string& table, const StopToken& stop) {
  const auto found = registrations_.find(lowerCase(table));
  if (found == registrations_.end()) return false;
  const bool isStillOurs = !isReplaced(found->second, stop);
  if (isStillOurs) {
    const Statement drop("DROP VIEW temp.main." + quoteName(table));
    catalog_.outdate(drop);
    connection_.execute(drop.text(), stop);
  }
  registrations_.erase(found);
  return isStillOurs;
}

void FileTables::refresh(const Statement& statement, const StopToken& stop) {
  std::vector<Registration> changed;
  for (const auto& [name, entry] : registrations_) {
    if (!entry.files.unchanged()) changed.push_back(entry);
  }
  // After a failure in a transaction even the catalog cannot be read, and ROLLBACK must still run.
  if (changed.empty() || !queryIn(statement)) return;
  const std::set<std::string> used = catalog_.dependencies(statement.tokens(), stop).names;
  for (const Registration& entry : changed) {
    if (isReplaced(entry, stop)) {
      registrations_.erase(lowerCase(entry.table));
    } else if (used.contains(lowerCase(entry.table))) {
      add(entry.table, entry.path, stop);
      noteDefinitions(stop);  // This may be within a transaction.
    }
  }
}

std::optional<Statement> FileTables::withCsvOptions(const Statement& statement,
                                                    const StopToken& stop) {
  if (std::ranges::none_of(statement.tokens(), isCsvPath, &Token::text)) return std::nullopt;
  const std::optional<Statement::Span> span = queryIn(statement);
  if (!span) return std::nullopt;

  const std::string& text = statement.text();
  const std::string query = text.substr(span->begin, span->end - span->begin);
  const Tokens tokens = tokenize(query);
  const std::vector<FromItem> items = findFromItems(query, tokens, connection_, stop);
  std::vector<std::string> relations;
  for (const FromItem& item : items) {
    const bool isFile = item.mayBeCsvFile() && !catalog_.hasRelation(item.name, stop);
    const std::string pattern = quoteString(item.name);
    relations.push_back(isFile ? csvRelation(pattern, expandGlob(pattern, connection_, stop), stop)
                               : "");
  }
  const std::string rewritten = replaceFromItems(query, tokens, items, relations);
  if (rewritten == query) return std::nullopt;
  return Statement(concat(text.substr(0, span->begin), rewritten, text.substr(span->end)));
}

std::string FileTables::csvRelation(const std::string& pattern,
                                    const std::vector<std::string>& files, const StopToken& stop) {
  FileWatch watch;
  for (const std::string& file : files) watch.add(file);
  const auto known = inspections_.find(pattern);
  if (known != inspections_.end() && known->second.files == watch) return known->second.relation;

  constexpr size_t kMostInspectionsKept = 1024;
  if (inspections_.size() >= kMostInspectionsKept) inspections_.clear();
  Connection connection(scratch_.database());
  std::string relation = inspectCsv(pattern, files, connection, stop);
  inspections_[pattern] = {std::move(watch), relation};
  return relation;
}

std::string FileTables::definitionOf(const std::string& table, const StopToken& stop) {
  const TextRows rows = connection_.queryText(
      "SELECT sql FROM system.main.duckdb_views() WHERE database_name = 'temp' AND view_name = " +
          quoteString(table),
      stop);
  return rows.empty() ? "" : rows[0][0];
}

}  // namespace kiln
