#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "QueryEngine/Sql/Lexer.h"

namespace kiln {

/// One SQL statement, and what its words alone tell about it.
class Statement {
 public:
  /// @throws InputError  There is more than one statement, or the text is past a limit.
  explicit Statement(std::string_view sql);

  /// Without what surrounds it: blanks, comments and semicolons.
  const std::string& text() const { return text_; }
  const Tokens& tokens() const { return tokens_; }
  bool empty() const { return tokens_.empty(); }

  /// The keyword that says what it does, such as "insert" for `WITH ... INSERT`.
  const std::string& verb() const { return verb_; }
  bool isQuery() const;
  /// Whether it leaves every table, definition and setting as it is.
  bool onlyReads() const;
  /// False where DuckDB's result is only a count or a flag.
  bool mayReturnRows() const;
  bool mentions(std::string_view word) const;

  /// In lower case, names that include each table whose rows or columns it may change. Nothing if
  /// that could be any table.
  std::optional<std::set<std::string>> tablesChanged() const;

  struct Span {
    size_t begin;
    size_t end;
  };
  /// Where the query of a CREATE TABLE AS, an INSERT or a COPY TO lies in `text()`.
  std::optional<Span> innerQuery() const;

 private:
  std::string text_;
  Tokens tokens_;
  std::string verb_;
};

}  // namespace kiln
