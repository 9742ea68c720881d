#include "QueryEngine/Sql/Lexer.h"

#include <algorithm>
#include <array>

#include "Shared/Text.h"

namespace kiln {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

bool isDigit(char c) { return c >= '0' && c <= '9'; }

bool startsWord(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || (c & 0x80) != 0;
}

/// The bytes of the blank that starts `text`, or 0. DuckDB takes Unicode's spaces for blanks too.
size_t blankLength(std::string_view text) {
  if (text[0] == ' ' || (text[0] >= '\t' && text[0] <= '\r')) return 1;
  if ((text[0] & 0x80) == 0) return 0;
  static constexpr std::array<std::string_view, 6> kSpaces{"\u00A0", "\u202F", "\u205F",
                                                           "\u2060", "\u3000", "\uFEFF"};
  for (const std::string_view space : kSpaces) {
    if (text.starts_with(space)) return space.size();
  }
  const std::string_view head = text.substr(0, 3);
  return head >= "\u2000" && head <= "\u200F" ? 3 : 0;
}

class Lexer {
 public:
  Lexer(std::string_view sql, FunctionRef<void(Token&&)> visit) : sql_(sql), visit_(visit) {}

  void run() {
    while (position_ < sql_.size()) step();
  }

 private:
  char at(size_t position) const { return position < sql_.size() ? sql_[position] : '\0'; }

  void step() {
    const std::string_view rest = sql_.substr(position_);
    if (const size_t blank = blankLength(rest)) {
      position_ += blank;
    } else if (rest.starts_with("--")) {
      position_ = std::min(sql_.find_first_of("\r\n", position_), sql_.size());
    } else if (rest.starts_with("/*")) {
      blockComment();
    } else if (rest[0] == '\'' || rest[0] == '"') {
      quoted(position_, false);
    } else if (rest.starts_with("e'") || rest.starts_with("E'")) {
      quoted(position_ + 1, true);
    } else if (const size_t tag = dollarTagLength()) {
      dollarQuoted(rest.substr(0, tag));
    } else if (startsWord(rest[0])) {
      word();
    } else if (isDigit(rest[0])) {
      number();
    } else {
      emit(Token::Kind::Symbol, position_ + 1, std::string(1, rest[0]));
    }
  }

  void emit(Token::Kind kind, size_t end, std::string text) {
    visit_({kind, position_, end, std::move(text)});
    position_ = end;
  }

  void unterminated() { emit(Token::Kind::Unterminated, sql_.size(), ""); }

  void blockComment() {
    size_t depth = 0;
    for (size_t i = position_; i + 1 < sql_.size(); ++i) {
      if (sql_[i] == '/' && sql_[i + 1] == '*') {
        ++depth;
        ++i;
      } else if (sql_[i] == '*' && sql_[i + 1] == '/') {
        ++i;
        if (--depth == 0) {
          position_ = i + 1;
          return;
        }
      }
    }
    unterminated();
  }

  void quoted(size_t open, bool backslashEscapes) {
    const char mark = sql_[open];
    std::string text;
    for (size_t i = open + 1; i < sql_.size(); ++i) {
      if (sql_[i] == mark && at(i + 1) != mark) {
        emit(mark == '"' ? Token::Kind::QuotedName : Token::Kind::String, i + 1, std::move(text));
        return;
      }
      if (sql_[i] == mark || (backslashEscapes && sql_[i] == '\\')) ++i;
      text += at(i);
    }
    unterminated();
  }

  size_t dollarTagLength() const {
    if (at(position_) != '$' || isDigit(at(position_ + 1))) return 0;
    size_t end = position_ + 1;
    while (startsWord(at(end)) || isDigit(at(end))) ++end;
    return at(end) == '$' ? end + 1 - position_ : 0;
  }

  void dollarQuoted(std::string_view tag) {
    const size_t body = position_ + tag.size();
    const size_t close = sql_.find(tag, body);
    if (close == kNowhere) {
      unterminated();
    } else {
      emit(Token::Kind::String, close + tag.size(), std::string(sql_.substr(body, close - body)));
    }
  }

  void word() {
    size_t end = position_;
    while ((startsWord(at(end)) || isDigit(at(end)) || at(end) == '$') &&
           blankLength(sql_.substr(end)) == 0) {
      ++end;
    }
    emit(Token::Kind::Word, end, lowerCase(sql_.substr(position_, end - position_)));
  }

  void number() {
    size_t end = position_;
    while (isDigit(at(end)) || at(end) == '.' || at(end) == '_') ++end;
    emit(Token::Kind::Number, end, std::string(sql_.substr(position_, end - position_)));
  }

  std::string_view sql_;
  FunctionRef<void(Token&&)> visit_;
  size_t position_ = 0;
};

}  // namespace

bool Token::isAnyOf(std::initializer_list<std::string_view> choices) const {
  return std::ranges::any_of(choices, [this](std::string_view choice) { return is(choice); });
}

void forEachToken(std::string_view sql, FunctionRef<void(Token&&)> visit) {
  Lexer(sql, visit).run();
}

Tokens tokenize(std::string_view sql) {
  Tokens tokens;
  forEachToken(sql, [&](Token&& token) { tokens.push_back(std::move(token)); });
  return tokens;
}

size_t closingParenthesis(const Tokens& tokens, size_t open) {
  size_t depth = 0;
  for (size_t i = open; i < tokens.size(); ++i) {
    if (tokens[i].is("(")) ++depth;
    if (tokens[i].is(")") && --depth == 0) return i;
  }
  return tokens.size();
}

}  // namespace kiln
