#pragma once

#include <map>

#include "QueryEngine/Import/Relational/Relation.h"
#include "QueryEngine/Plan/PlanDocument.h"
#include "kiln/QueryPlan.h"

namespace kiln {

struct Expression::Syntax {
  enum class Kind : uint8_t {
    Column,
    Value,   ///< A literal or a parameter.
    Lambda,  ///< Its arguments are its parameters, as columns, and then its body.
    Grouping,
    WindowFunction,
    DeclaredCall,  ///< Has `types`: its own.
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
  std::vector<Expression> order;
  std::optional<Over> window;
  bool ignoresNulls = false;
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
  /// Where in `Plan::shared` lie the rows of each call of `shared`.
  std::map<std::shared_ptr<const void>, size_t> sharedRows;

  Draft clone() const { return {document.clone(), qualifiers, sharedRows}; }

  /// Its root and its outputs' columns, until `put` gives it others.
  Relation take();
  void put(Relation rows);
  /// Takes over what `other` needs, and returns its rows. Those that both share stay one.
  Relation absorb(const Draft& other);
};

/// A plan that reads all of a table.
QueryPlan scanOf(TableSchema table);

}  // namespace kiln
