#pragma once

#include <set>
#include <string>
#include <vector>

#include "QueryEngine/Sql/Lexer.h"
#include "Shared/FunctionRef.h"

namespace kiln {

/// A name, a path or a call that stands where a statement reads a table.
struct TableMention {
  size_t firstToken = 0;
  size_t lastToken = 0;
  std::vector<std::string> name;  ///< The parts between dots, as they are written.
  size_t open = 0;                ///< The token that opens a call's arguments; otherwise 0.
  std::string alias;
  std::vector<std::string> columnAliases;  ///< In lower case.
  bool followsFrom = true;                 ///< Not so in `SUMMARIZE t` or `COPY t TO`.
  bool namesResult = false;  ///< It is in a subquery whose text may be the name of a column.
  bool takesQuery = true;    ///< Whether a subquery could stand in its place.

  /// The name, taken for that of a file.
  std::string path() const;
};

struct TableMentions {
  std::vector<TableMention> tables;  ///< In the order of the text.
  std::set<std::string> ctes;        ///< The names that WITH defines, in lower case.
  bool readsUnnamedColumns = false;  ///< As `*` and NATURAL JOIN do. It errs on the side of true.
};

/// Goes by the tokens of `sql` alone, and so takes any statement.
TableMentions findTableMentions(std::string_view sql, const Tokens& tokens);

/// The name by which the rest of a query knows a table.
std::string aliasOf(const TableMention& table);

/// `sql` with `replacement(table)` in place of each table for which that is not empty, and under
/// its name. Empty if there is none.
std::string replaceTables(std::string_view sql, const Tokens& tokens, const TableMentions& mentions,
                          FunctionRef<std::string(const TableMention&)> replacement);

}  // namespace kiln
