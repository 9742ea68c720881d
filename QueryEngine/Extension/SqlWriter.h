#pragma once

#include <map>
#include <set>

#include "QueryEngine/Extension/ParquetFiles.h"
#include "QueryEngine/Extension/ResidentTables.h"
#include "QueryEngine/Extension/UsedColumns.h"
#include "duckdb/planner/expression/list.hpp"
#include "duckdb/planner/operator/list.hpp"
#include "duckdb/planner/operator/logical_dependent_join.hpp"

namespace kiln::extension {

/// A subtree of the host's plan, as a query for Kiln.
struct Translation {
  std::string sql;
  vector<LogicalType> types;
  std::map<std::string, ResidentTables::Use> tables;
  std::vector<ParquetFiles> files;
  std::set<std::string> timeZones;  ///< Those whose rules it depends on.
};

/// Writes a bound plan as SQL in which nothing is left for Kiln's binder to decide: names are
/// resolved, constants are folded by the host, and each cast is spelled out.
///
/// It takes the plan before the host has flattened its subqueries, and writes them as subqueries,
/// so Kiln plans as it would for the user's own text. The host's own exporter takes only flattened
/// plans, and writes joins that DuckDB 1.5 does not parse.
class SqlWriter {
 public:
  SqlWriter(ClientContext& context, ResidentTables& tables, Writes::Time began,
            const CteDefinitions& outerCtes)
      : context_(context), resident_(tables), began_(began), outerCtes_(outerCtes) {}

  /// Only once.
  /// @throws Declined
  Translation translate(LogicalOperator& root);

  /// After `translate` has thrown: the operators from the root down to the one that was declined.
  const std::vector<const LogicalOperator*>& path() const { return path_; }

 private:
  /// The clauses of a SELECT, to which operators add for as long as SQL's order lets them.
  struct Relation {
    std::string from;
    std::vector<ColumnBinding> columns;
    std::string where;
    std::string orderBy;
    std::string limit;
    bool hasSubqueries = false;  ///< Some of `columns` are.

    bool isUnordered() const { return orderBy.empty() && limit.empty(); }
    std::string select(const std::string& list, const std::string& groupBy = "") const;
  };

  // WriteOperators.cpp
  Relation write(LogicalOperator& op);
  Relation dispatch(LogicalOperator& op);
  Relation unordered(LogicalOperator& op);
  Relation scan(LogicalGet& get);
  Relation aggregate(LogicalAggregate& op);
  Relation join(LogicalJoin& op);
  Relation markJoin(LogicalComparisonJoin& op);
  Relation dependentJoin(LogicalDependentJoin& op);
  Relation distinct(LogicalDistinct& op);
  Relation limit(LogicalLimit& op);
  Relation extend(LogicalOperator& op, TableIndex index);
  Relation cteReference(LogicalCTERef& op);
  std::string defineCte(LogicalMaterializedCTE& op);
  /// A query as a table, whose columns are then those of `columns`.
  Relation subquery(const std::string& query, std::vector<ColumnBinding> columns);
  Relation enclose(const Relation& relation);
  std::string selectAll(const Relation& relation);
  std::string listOf(const std::vector<ColumnBinding>& columns);
  std::string newAlias() { return "t" + std::to_string(aliases_++); }

  // WriteExpressions.cpp
  /// Its value, if it is a constant.
  std::optional<Value> fold(const duckdb::Expression& expression);
  std::string spell(const duckdb::Expression& expression);
  std::string spell(const vector<unique_ptr<duckdb::Expression>>& list,
                    std::string_view separator = ", ");
  std::string spell(const vector<BoundOrderByNode>& orders);
  std::string spellColumn(const ColumnBinding& column);
  std::string spellComparison(ExpressionType type, const duckdb::Expression& left,
                              const duckdb::Expression& right);
  std::string spellFunction(const BoundFunctionExpression& call);
  std::string spellOperator(const BoundOperatorExpression& call);
  std::string spellAggregate(const BoundAggregateExpression& call);
  std::string spellWindow(const BoundWindowExpression& call);
  std::string spellSubquery(const BoundSubqueryExpression& subquery);
  static void requireComparable(const duckdb::Expression& operand);
  /// `left op ANY (SELECT right FROM rows)`
  static std::string spellAny(const std::string& left, ExpressionType comparison,
                              const std::string& right, const Relation& rows);

  ClientContext& context_;
  ResidentTables& resident_;
  Writes::Time began_;
  const CteDefinitions& outerCtes_;

  Translation translation_;
  std::optional<UsedColumns> used_;
  column_binding_map_t<std::string> columns_;  ///< How each is spelled at this point.
  std::set<idx_t> ctes_;                       ///< Those that are defined.
  std::string borrowedCtes_;                   ///< The definitions from `outerCtes_`.
  size_t aliases_ = 0;
  std::vector<const LogicalOperator*> path_;
};

}  // namespace kiln::extension
