#pragma once

#include <string>
#include <vector>

#include "QueryEngine/DuckDb/DuckDb.h"
#include "QueryEngine/Sql/Statement.h"

// A parameter's value never becomes part of SQL text. DuckDB gets it as a bound value or, where it
// takes none (in planning, for one), through a variable, which it folds to a typed constant.

namespace kiln {

/// Of the placeholders, in order: "1", "2" and so on for those without a name.
std::vector<std::string> parameterNames(const Tokens& tokens);

/// The statement with its placeholders numbered anew, to bind its values to.
BoundSql boundSql(const Statement& statement);

/// The statement with a variable for each placeholder; see `ParameterVariables`.
std::string overVariables(const Statement& statement);

/// Sets the variables for a statement's values while it lives.
class ParameterVariables {
 public:
  ParameterVariables(const Statement& statement, Connection& connection, const StopToken& stop);
  ParameterVariables(const ParameterVariables&) = delete;
  ParameterVariables& operator=(const ParameterVariables&) = delete;
  ~ParameterVariables();

 private:
  explicit ParameterVariables(Connection& connection) : connection_(connection) {}

  Connection& connection_;
  std::string reset_;
};

}  // namespace kiln
