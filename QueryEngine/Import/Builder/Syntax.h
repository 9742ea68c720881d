#pragma once

#include "QueryEngine/Plan/PlanDocument.h"
#include "kiln/QueryPlan.h"

namespace kiln {

struct Expression::Syntax {
  enum class Kind : uint8_t {
    Column,
    Value,  ///< A literal or a parameter.
    Call,
    TypedCall,  ///< Has `types`: those of its arguments, and then its own.
    Cast,       ///< Has `types`: the one to cast to.
    Aggregate,  ///< A host's own has `types` as a TypedCall does.
  };

  Kind kind;
  std::string name;  ///< Of the column or the function.
  std::vector<Expression> args;
  std::vector<Type> types;
  ExprPtr value;
  bool adapts = false;  ///< The value takes the type of what it meets.

  bool distinct = false;
  std::optional<Expression> filter;
  std::optional<std::string> alias;
  bool descending = false;
  bool nullsFirst = false;

  /// Set by `Expression`, which bounds them. What is used twice counts twice.
  size_t depth = 1;
  size_t nodes = 1;
};

struct QueryPlan::Draft {
  PlanDocument document;
  std::vector<std::string> qualifiers;  ///< For each output, its table's name or alias.

  Draft clone() const { return {document.clone(), qualifiers}; }
};

/// A plan that reads all of a table.
QueryPlan scanOf(TableSchema table);

}  // namespace kiln
