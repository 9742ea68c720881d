#include "QueryEngine/Sql/StandIns.h"

#include <algorithm>
#include <ranges>

#include "Shared/Text.h"
#include "Shared/Unsupported.h"
#include "kiln/Error.h"

// NOLINTBEGIN(misc-no-recursion): each view is entered once.

namespace kiln {
namespace {

constexpr std::string_view kPrefix = "kiln_stand_in_";

}  // namespace

StandIns::~StandIns() {
  for (const std::string& drop : dropStatements_ | std::views::reverse)
    connection_.tryExecute(drop);
}

Statement StandIns::rewrite(const Statement& query) {
  const TableMentions mentions = findTableMentions(query.text(), query.tokens());
  const std::string text =
      replaceTables(query.text(), query.tokens(), mentions, [&](const TableMention& table) {
        if (table.open != 0) return replaceCall(table, query);
        const bool isCte = mentions.ctes.contains(lowerCase(table.name.back()));
        const View* view = isCte ? nullptr : catalog_.findView(table.name, stop_);
        if (view != nullptr) return replaceView(*view);
        const std::string& path = table.name[0];
        if (isCte || table.name.size() > 1 || !isJsonPath(path) ||
            catalog_.hasRelation(path, stop_))
          return std::string();
        return replaceReader(
            Statement(concat("system.main.read_json_auto(", quoteString(path), ')')), {path});
      });
  return text.empty() ? query : query.withText(text);
}

std::shared_ptr<ReaderCall> StandIns::find(const TableReference& scanned) const {
  const auto found = calls_.find(scanned.table);
  return scanned.catalog == "temp" && found != calls_.end() ? found->second : nullptr;
}

bool StandIns::showsIn(std::string_view text) {
  return text.find(kPrefix) != std::string_view::npos;
}

std::string StandIns::replaceCall(const TableMention& table, const Statement& query) {
  const std::string function = lowerCase(table.name.back());
  const bool isDuckDbs = table.name.size() == 1 || lowerCase(table.name[0]) == "system";
  if (!isTextReader(function) || !isDuckDbs) return "";

  const Tokens& tokens = query.tokens();
  const auto paths = catalog_.pathsOf(tokens, table.open, stop_);
  if (!paths) throw notSupported(function, " with a computed path");
  const size_t begin = tokens[table.open].begin;
  const std::string_view name =
      function == "read_csv_auto" ? "read_csv" : std::string_view(function);
  const std::string arguments = query.text().substr(begin, tokens[table.lastToken].begin - begin);
  // By default each of DuckDB's threads takes 32 MB. The longest line stays as by default.
  const bool setsBuffers = name == "read_csv" && !query.names("buffer_size") &&
                           !query.names("max_line_size") && !query.names("maximum_line_size");
  const char* end = setsBuffers ? "\n, buffer_size = 8000000, max_line_size = 2000000)" : ")";
  return replaceReader(query.withText(concat("system.main.", name, arguments, end)), *paths);
}

std::string StandIns::replaceReader(const Statement& call, const std::vector<std::string>& paths) {
  const std::string& relation = call.text();
  if (const auto known = replaced_.find(relation); known != replaced_.end()) return known->second;
  const Dependencies options = catalog_.dependencies(call.tokens(), stop_);
  if (options.writesOtherTables) throw notSupported("read_csv with a table of rejects");

  const std::shared_ptr<ReaderCall> reader =
      tables_.describeCall(call, paths, options.reusable, stop_);
  files_.add(reader->files);
  const auto declare = [](const SqlColumn& column) {
    return concat(quoteName(column.name), ' ', column.type);
  };
  std::string name = create("TABLE", concat('(', join(reader->columns, ", ", declare), ')'));
  calls_[name] = reader;
  return replaced_[relation] = name;
}

std::string StandIns::replaceView(const View& view) {
  const std::string& definition = view.definition;
  if (const auto [known, isNew] = replaced_.try_emplace(definition); !isNew) return known->second;
  const Tokens tokens = tokenize(definition);
  if (!catalog_.dependencies(tokens, stop_).callsTextReader) return "";

  const auto [columns, query] = partsOfView(definition);
  const std::string rewritten = rewrite(Statement(query)).text();
  if (rewritten == query) return "";
  if (mayRetypeNumbers(tokens)) throw notSupported("a view over CSV or JSON that holds a fraction");
  return replaced_[definition] = create("VIEW", concat(columns, " AS ", rewritten));
}

std::string StandIns::create(std::string_view kind, const std::string& definition) {
  std::string name = concat(kPrefix, dropStatements_.size());
  dropStatements_.push_back(concat("DROP ", kind, " IF EXISTS temp.main.", name));
  connection_.execute(concat("CREATE TEMP ", kind, ' ', name, ' ', definition), stop_);
  return name;
}

}  // namespace kiln

// NOLINTEND(misc-no-recursion)
