#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>

#include "QueryEngine/Sql/Lexer.h"

namespace kiln {

struct Plan;
struct SqlParameter;

/// One SQL statement, and what its words alone tell about it.
class Statement {
 public:
  /// @throws InputError  There is more than one statement, or the text is past a limit.
  explicit Statement(std::string_view sql);

  /// With a `$n` for each placeholder, cast to its type; that is one token, the string of its
  /// value.
  /// @throws InputError  A value is missing or left over, or the statement would store one.
  Statement withParameters(std::span<const SqlParameter> values) const;
  /// Other SQL, in which each `$n` has the same value.
  Statement withText(std::string_view sql) const;
  bool hasValues() const { return !values_->empty(); }
  /// Lives as long as this statement, or any that was made of it by `withText`.
  std::shared_ptr<const void> identity() const { return values_; }

  /// Without what surrounds it: blanks, comments and semicolons.
  const std::string& text() const { return text_; }
  const Tokens& tokens() const { return tokens_; }
  bool empty() const { return tokens_.empty(); }

  /// The keyword that says what it does, such as "insert" for `WITH ... INSERT`.
  const std::string& verb() const { return verb_; }
  bool isQuery() const;
  /// Whether it leaves every table, definition and setting as it is.
  bool onlyReads() const;
  /// INSERT, UPDATE, DELETE or MERGE.
  bool changesRows() const;
  bool createsTable() const;
  /// COPY ... TO.
  bool copiesOut() const;
  /// False if its words show that it holds no query.
  bool mayReadTables() const;
  /// Whether the name stands in it, in any case, quoted or not.
  bool names(std::string_view lowerCaseName) const;
  bool mentions(std::string_view word) const;

  /// In lower case, names that include each table whose rows or columns it may change. Nothing if
  /// that could be any table.
  std::optional<std::set<std::string>> tablesChanged() const;

  struct Span {
    size_t begin;
    size_t end;
  };
  /// Where in `text()` lies the query of a CREATE TABLE AS, an INSERT or a COPY TO; the one from
  /// which an UPDATE, a DELETE or a MERGE takes rows, or the only one of its WITH.
  std::optional<Span> innerQuery() const;
  std::optional<Statement> asInnerQuery() const;
  /// Whether the statement reads that query once, with all its rows and columns.
  bool storesInnerQuery() const;

  struct Explain {
    std::string statement;
    bool analyzes = false;
  };
  /// Of an EXPLAIN that has no option but ANALYZE.
  std::optional<Explain> asExplain() const;

  /// A query of one table, whose rows must have given values in some columns.
  struct Lookup {
    std::string table;  ///< In lower case like the next, and without its schema.
    std::set<std::string> columns;
    bool callsFunctions = false;  ///< In its select list, and so perhaps aggregates.
  };
  std::optional<Lookup> asLookup() const;

  /// The parts of an UPDATE or a DELETE.
  struct Edit {
    std::string table;              ///< In lower case, and without its schema.
    std::set<std::string> columns;  ///< In lower case: names that include all that it sets.
    std::string rows;  ///< What follows FROM to find the rows; empty if that takes another table.
  };
  std::optional<Edit> asEdit() const;

  /// Of a query that only names the tables of a foreign plan: turns its own plan into that one.
  std::function<void(Plan&)> replacePlan;

 private:
  std::string text_;
  Tokens tokens_;
  std::string verb_;
  std::shared_ptr<const std::vector<std::string>> values_ =
      std::make_shared<std::vector<std::string>>();
};

}  // namespace kiln
