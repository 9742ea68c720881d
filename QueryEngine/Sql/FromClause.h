#pragma once

#include <string>
#include <vector>

#include "QueryEngine/DuckDb/DuckDb.h"
#include "QueryEngine/Sql/Lexer.h"

namespace kiln {

/// A name or a call of a table function, in any FROM clause of a query.
struct FromItem {
  size_t firstToken;
  size_t lastToken;
  bool isCall;
  bool hasAlias;
  std::string catalog;
  std::string schema;
  std::string name;

  /// Unless a table has that name.
  bool mayBeCsvFile() const;
};

/// The items in the order of the text, but for names that a CTE has. DuckDB parses `query`, whose
/// tokens are `tokens`; if it cannot, there are none.
std::vector<FromItem> findFromItems(const std::string& query, const Tokens& tokens,
                                    Connection& connection, const StopToken& stop);

/// `query` with `replacements[i]`, unless that is empty, in place of `items[i]` and under its name.
std::string replaceFromItems(const std::string& query, const Tokens& tokens,
                             const std::vector<FromItem>& items,
                             const std::vector<std::string>& replacements);

}  // namespace kiln
