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
  const std::vector<FromItem> items =
      findFromItems(query.text(), query.tokens(), connection_, stop_);
  std::vector<std::string> replacements;
  replacements.reserve(items.size());
  for (const FromItem& item : items) replacements.push_back(replace(item, query));
  return query.withText(replaceFromItems(query.text(), query.tokens(), items, replacements));
}

std::shared_ptr<CsvRelation> StandIns::find(const TableReference& scanned) const {
  const auto found = csvs_.find(scanned.table);
  return scanned.catalog == "temp" && found != csvs_.end() ? found->second : nullptr;
}

bool StandIns::showsIn(std::string_view text) {
  return text.find(kPrefix) != std::string_view::npos;
}

std::string StandIns::replace(const FromItem& item, const Statement& query) {
  if (!item.isCall) {
    const View* view = catalog_.findView(item.catalog, item.schema, item.name, stop_);
    return view != nullptr ? replaceView(*view) : "";
  }
  const std::string function = lowerCase(item.name);
  const bool isDuckDbs = item.schema.empty() || lowerCase(item.catalog) == "system";
  if ((function != "read_csv" && function != "read_csv_auto") || !isDuckDbs) return "";

  const Tokens& tokens = query.tokens();
  size_t open = item.firstToken;
  while (!tokens[open].is("(")) ++open;
  const auto paths = literalPaths(tokens, open);
  if (!paths) throw notSupported("read_csv with a computed path");
  const Statement call = query.withText(
      "system.main.read_csv" +
      query.text().substr(tokens[open].begin, tokens[item.lastToken].end - tokens[open].begin));
  const std::string& relation = call.text();
  if (const auto known = replaced_.find(relation); known != replaced_.end()) return known->second;
  const Dependencies options = catalog_.dependencies(call.tokens(), stop_);
  if (options.writesOtherTables) throw notSupported("read_csv with a table of rejects");

  const std::shared_ptr<CsvRelation> csv =
      tables_.describeCsv(call, *paths, options.reusable, stop_);
  files_.add(csv->files);
  const auto declare = [](const SqlColumn& column) {
    return concat(quoteName(column.name), ' ', column.type);
  };
  std::string name = create("TABLE", concat('(', join(csv->columns, ", ", declare), ')'));
  csvs_[name] = csv;
  return replaced_[relation] = name;
}

std::string StandIns::replaceView(const View& view) {
  const std::string& definition = view.definition;
  if (const auto [known, isNew] = replaced_.try_emplace(definition); !isNew) return known->second;
  const Tokens tokens = tokenize(definition);
  if (!catalog_.dependencies(tokens, stop_).callsReadCsv) return "";

  // DuckDB writes the DOUBLE 1e0 as 1.0, which it would read back as a DECIMAL.
  if (std::ranges::any_of(tokens, [](const Token& token) {
        return token.kind == Token::Kind::Number && token.text.find('.') != std::string::npos;
      })) {
    throw notSupported("a view over CSV that holds a fraction");
  }
  const auto as = std::ranges::find_if(tokens, [](const Token& token) { return token.is("as"); });
  if (as == tokens.end()) return "";
  const auto open = std::find_if(tokens.begin(), as, [](const Token& t) { return t.is("("); });
  const std::string columns = definition.substr(open->begin, as->begin - open->begin);
  const std::string query = rewrite(Statement(definition.substr(as->end))).text();
  return replaced_[definition] = create("VIEW", concat(columns, " AS ", query));
}

std::string StandIns::create(std::string_view kind, const std::string& definition) {
  std::string name = concat(kPrefix, dropStatements_.size());
  dropStatements_.push_back(concat("DROP ", kind, " IF EXISTS temp.main.", name));
  connection_.execute(concat("CREATE TEMP ", kind, ' ', name, ' ', definition), stop_);
  return name;
}

}  // namespace kiln

// NOLINTEND(misc-no-recursion)
