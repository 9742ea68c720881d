#include "QueryEngine/Sql/Lexer.h"
#include "kiln/Session.h"

namespace kiln {

Script splitScript(std::string_view sql) {
  Script script;
  std::optional<size_t> begin;
  size_t end = 0;
  forEachToken(sql, [&](const Token& token) {
    if (!token.is(";")) {
      begin = begin.value_or(token.begin);
      end = token.end;
    } else if (begin) {
      script.statements.emplace_back(sql.substr(*begin, end - *begin));
      begin.reset();
    }
  });
  if (begin) script.rest = sql.substr(*begin);
  return script;
}

}  // namespace kiln
