#pragma once

#include <map>
#include <set>

#include "QueryEngine/Extension/Host.h"
#include "duckdb/planner/column_binding_map.hpp"
#include "duckdb/planner/operator/logical_materialized_cte.hpp"

namespace kiln::extension {

/// The definitions of the WITH clauses around an operator.
using CteDefinitions = std::map<idx_t, LogicalMaterializedCTE*>;

/// What a subtree's result depends on. A bound plan still has every column of a `SELECT *` in it,
/// and those that are not used must neither be copied nor keep the subtree from Kiln.
class UsedColumns {
 public:
  UsedColumns(LogicalOperator& root, CteDefinitions outerCtes);

  bool has(const ColumnBinding& column) const { return columns_.contains(column); }
  bool hasCte(TableIndex cte) const { return readCtes_.contains(cte.index); }

 private:
  void useAll(LogicalOperator& op);
  /// Uses those columns of `input` that are in the places of the used ones of `op`.
  bool useByPosition(LogicalOperator& op, LogicalOperator& input);
  void use(const duckdb::Expression& expression);
  void visit(LogicalOperator& op);

  CteDefinitions ctes_;
  std::set<idx_t> readCtes_;
  column_binding_set_t columns_;
};

}  // namespace kiln::extension
