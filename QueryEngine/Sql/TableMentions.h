#pragma once

#include <string>
#include <vector>

#include "QueryEngine/Sql/Lexer.h"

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
};

struct TableMentions {
  std::vector<TableMention> tables;  ///< In the order of the text.
  bool readsUnnamedColumns = false;  ///< As `*` and NATURAL JOIN do. It errs on the side of true.
};

/// Goes by the tokens of `sql` alone. So unlike `findFromItems` it takes any statement, and costs
/// no call of DuckDB; but a name that it gives may be that of a CTE.
TableMentions findTableMentions(std::string_view sql, const Tokens& tokens);

}  // namespace kiln
