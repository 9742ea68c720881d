#include "QueryEngine/Sql/Lexer.h"
#include "kiln/Session.h"

namespace kiln {

Script splitScript(std::string_view sql) {
  Script script;
  const Token* first = nullptr;
  const Token* last = nullptr;
  const Tokens tokens = tokenize(sql);
  for (const Token& token : tokens) {
    if (!token.is(";")) {
      if (first == nullptr) first = &token;
      last = &token;
    } else if (first != nullptr) {
      script.statements.emplace_back(sql.substr(first->begin, last->end - first->begin));
      first = nullptr;
    }
  }
  if (first != nullptr) script.rest = sql.substr(first->begin);
  return script;
}

}  // namespace kiln
