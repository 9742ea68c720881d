#include "QueryEngine/Sql/RemoteStatements.h"

#include <algorithm>

#include "QueryEngine/DuckDb/Database.h"
#include "Shared/Text.h"
#include "kiln/Error.h"

namespace kiln {

bool asksForHttpfs(const Statement& statement) {
  const Tokens& tokens = statement.tokens();
  const size_t name = !tokens.empty() && tokens[0].is("force") ? 2 : 1;
  if (tokens.size() <= name || !tokens[name - 1].isAnyOf({"install", "load"})) return false;
  const std::string extension = lowerCase(tokens[name].text);
  return extension == "httpfs" || extension == "http" || extension == "https" || extension == "s3";
}

bool mayNeedHttpfs(const Statement& statement) {
  const std::string& verb = statement.verb();
  const bool namesSettings =
      verb == "set" || verb == "reset" || verb == "pragma" || statement.mentions("current_setting");
  return changesSecret(statement) || statement.mentions("duckdb_secrets") ||
         statement.mentions("which_secret") ||
         (namesSettings && std::ranges::any_of(statement.tokens(), isHttpfsSetting, &Token::text));
}

bool changesSecret(const Statement& statement) {
  const Tokens& tokens = statement.tokens();
  const auto object = std::ranges::find_if_not(tokens, [](const Token& token) {
    return token.isAnyOf({"create", "drop", "or", "replace", "persistent", "temporary", "temp"});
  });
  return object != tokens.begin() && object != tokens.end() && object->is("secret");
}

void refuseToShowPaths(const Statement& statement) {
  // DuckDB draws it in a box, over several lines, where it could not be found and hidden.
  if (statement.verb() != "explain" || statement.onlyReads()) return;
  throw InputError(
      "DuckDB's EXPLAIN ANALYZE would show a URL that holds a credential. Put that in a secret, or "
      "leave out ANALYZE");
}

}  // namespace kiln
