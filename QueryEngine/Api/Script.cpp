#include <algorithm>
#include <charconv>

#include "QueryEngine/Sql/Parameters.h"
#include "Shared/Text.h"
#include "kiln/Session.h"

namespace kiln {

Script splitScript(std::string_view sql) {
  Script script;
  std::optional<size_t> begin;
  size_t end = 0;
  size_t line = 1;
  size_t counted = 0;
  forEachToken(sql, [&](const Token& token) {
    if (!token.is(";")) {
      if (!begin) {
        begin = token.begin;
        line += std::ranges::count(sql.substr(counted, token.begin - counted), '\n');
        counted = token.begin;
        script.lines.push_back(line);
      }
      end = token.end;
    } else if (begin) {
      script.statements.emplace_back(sql.substr(*begin, end - *begin));
      begin.reset();
    }
  });
  if (begin) script.rest = sql.substr(*begin);
  return script;
}

ScriptError placeInScript(std::string_view message, size_t firstLine) {
  // DuckDB ends a message with "LINE 2: the text", and a caret on the line below.
  constexpr std::string_view kMark = "\nLINE ";
  const size_t caret = message.rfind('\n');
  const size_t mark = caret == message.npos ? caret : message.rfind('\n', caret - 1);
  if (!message.ends_with('^') || mark == message.npos || !message.substr(mark).starts_with(kMark))
    return {firstLine, std::string(message)};
  const size_t digits = mark + kMark.size();
  size_t line = 1;
  const size_t colon =
      std::from_chars(&message[digits], &message[caret], line).ptr - message.data();
  line += firstLine - 1;
  const std::string number = std::to_string(line);
  const std::string shift(number.size() - std::min(number.size(), colon - digits), ' ');
  return {line, concat(message.substr(0, digits), number, message.substr(colon, caret + 1 - colon),
                       shift, message.substr(caret + 1))};
}

std::vector<std::string> parameterNames(std::string_view statement) {
  if (statement.find_first_of("$?") == statement.npos) return {};
  const Statement parsed(statement);
  return parsed.verb() == "prepare" ? std::vector<std::string>() : parameterNames(parsed.tokens());
}

}  // namespace kiln
