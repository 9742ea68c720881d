#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "Shared/FunctionRef.h"

namespace kiln {

/// A piece of SQL text, delimited as DuckDB delimits it.
struct Token {
  enum class Kind : uint8_t {
    Word,        ///< A keyword or a bare name.
    QuotedName,  ///< "..."
    String,      ///< '...', E'...' or $tag$...$tag$
    Number,
    Symbol,        ///< One character.
    Unterminated,  ///< A string, name or comment that runs to the end of the text.
  };
  Kind kind;
  size_t begin;
  size_t end;
  std::string text;      ///< Of a word, in lower case; of a string or quoted name, its contents.
  size_t parameter = 0;  ///< From 1, if this is a `$n` that stands for the string `text`.

  bool is(std::string_view wordOrSymbol) const {
    return (kind == Kind::Word || kind == Kind::Symbol) && text == wordOrSymbol;
  }
  bool isAnyOf(std::initializer_list<std::string_view> choices) const;
  /// Whether it can name a table. DuckDB takes a string there too.
  bool canBeName() const { return kind <= Kind::String; }
};

using Tokens = std::vector<Token>;

/// Blanks, comments and byte-order marks yield nothing. Never fails.
Tokens tokenize(std::string_view sql);
/// The same, one at a time: all of them take some thirty times the memory of the text.
void forEachToken(std::string_view sql, FunctionRef<void(Token&&)> visit);

/// Whether a name and an opening parenthesis stand here.
inline bool opensCall(const Tokens& tokens, size_t at) {
  return at + 1 < tokens.size() && tokens[at].canBeName() && tokens[at + 1].is("(");
}

/// The position of the parenthesis that closes the one at `open`, or `tokens.size()`.
size_t closingParenthesis(const Tokens& tokens, size_t open);

}  // namespace kiln
