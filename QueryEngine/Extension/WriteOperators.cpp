#include "QueryEngine/Extension/Dialect.h"
#include "QueryEngine/Extension/SqlWriter.h"
#include "duckdb/planner/operator/logical_recursive_cte.hpp"

namespace kiln::extension {
namespace {

std::string columnNames(size_t count) {
  std::string names;
  for (size_t i = 0; i < count; ++i) addTo(names, "c" + std::to_string(i));
  return count == 0 ? "" : '(' + names + ')';
}

std::string cteName(TableIndex index) { return "cte" + std::to_string(index.index); }

std::vector<ColumnBinding> concatenated(std::vector<ColumnBinding> left,
                                        const std::vector<ColumnBinding>& right) {
  left.insert(left.end(), right.begin(), right.end());
  return left;
}

std::string joinWord(JoinType type) {
  switch (type) {
    case JoinType::INNER:
      return " INNER JOIN ";
    case JoinType::LEFT:
      return " LEFT JOIN ";
    case JoinType::RIGHT:
      return " RIGHT JOIN ";
    case JoinType::OUTER:
      return " FULL JOIN ";
    case JoinType::SEMI:
      return " SEMI JOIN ";
    case JoinType::ANTI:
      return " ANTI JOIN ";
    default:
      throw Declined{"the join type " + JoinTypeToString(type) + " is left to DuckDB"};
  }
}

}  // namespace

std::string SqlWriter::Relation::select(const std::string& list, const std::string& groupBy) const {
  return "SELECT " + (list.empty() ? "NULL" : list) + " FROM " + from +
         (where.empty() ? "" : " WHERE " + where) + groupBy +
         (orderBy.empty() ? "" : " ORDER BY " + orderBy) + limit;
}

std::string SqlWriter::listOf(const std::vector<ColumnBinding>& columns) {
  std::string list;
  for (const ColumnBinding& column : columns) addTo(list, spellColumn(column));
  return list;
}

std::string SqlWriter::selectAll(const Relation& relation) {
  return relation.select(listOf(relation.columns));
}

SqlWriter::Relation SqlWriter::subquery(const std::string& query,
                                        std::vector<ColumnBinding> columns) {
  const std::string alias = newAlias();
  for (size_t i = 0; i < columns.size(); ++i)
    columns_[columns[i]] = alias + ".c" + std::to_string(i);
  return {'(' + query + ") " + alias + columnNames(columns.size()), std::move(columns)};
}

SqlWriter::Relation SqlWriter::enclose(const Relation& relation) {
  return subquery(selectAll(relation), relation.columns);
}

SqlWriter::Relation SqlWriter::unordered(LogicalOperator& op) {
  Relation relation = write(op);
  return relation.isUnordered() ? relation : enclose(relation);
}

Translation SqlWriter::translate(LogicalOperator& root) {
  used_.emplace(root, outerCtes_);
  const Relation relation = write(root);
  root.ResolveOperatorTypes();
  translation_.types = root.types;
  std::string list;
  const vector<ColumnBinding> columns = root.GetColumnBindings();
  for (size_t i = 0; i < columns.size(); ++i) {
    spellType(root.types[i]);
    addTo(list, spellColumn(columns[i]) + " AS r" + std::to_string(i));
  }
  translation_.sql =
      (borrowedCtes_.empty() ? "" : "WITH " + borrowedCtes_ + ' ') + relation.select(list);
  return std::move(translation_);
}

SqlWriter::Relation SqlWriter::write(LogicalOperator& op) {
  path_.push_back(&op);
  if (op.HasProjectionMap()) throw Declined{"the plan is already optimised"};
  Relation relation = dispatch(op);
  path_.pop_back();
  return relation;
}

SqlWriter::Relation SqlWriter::dispatch(LogicalOperator& op) {
  using enum LogicalOperatorType;
  switch (op.type) {
    case LOGICAL_GET:
      return scan(op.Cast<LogicalGet>());
    case LOGICAL_DUMMY_SCAN:
      return subquery("SELECT 1", op.GetColumnBindings());
    case LOGICAL_EXPRESSION_GET: {
      if (op.children[0]->type != LOGICAL_DUMMY_SCAN) throw Declined{"VALUES holds a subquery"};
      std::string rows;
      for (const auto& row : op.Cast<LogicalExpressionGet>().expressions)
        addTo(rows, '(' + spell(row) + ')');
      return subquery("VALUES " + rows, op.GetColumnBindings());
    }
    case LOGICAL_PROJECTION: {
      const Relation input = write(*op.children[0]);
      const vector<ColumnBinding> columns = op.GetColumnBindings();
      std::string list;
      for (size_t i = 0; i < columns.size(); ++i)
        addTo(list, used_->has(columns[i]) ? spell(*op.expressions[i]) : "NULL");
      return subquery(input.select(list), columns);
    }
    case LOGICAL_FILTER: {
      Relation input = unordered(*op.children[0]);
      if (!op.expressions.empty()) addTo(input.where, spell(op.expressions, " AND "), " AND ");
      return input;
    }
    case LOGICAL_ORDER_BY: {
      Relation input = unordered(*op.children[0]);
      input.orderBy = spell(op.Cast<LogicalOrder>().orders);
      return input;
    }
    case LOGICAL_LIMIT:
      return limit(op.Cast<LogicalLimit>());
    case LOGICAL_DISTINCT:
      return distinct(op.Cast<LogicalDistinct>());
    case LOGICAL_AGGREGATE_AND_GROUP_BY:
      return aggregate(op.Cast<LogicalAggregate>());
    case LOGICAL_WINDOW:
      return extend(op, op.Cast<LogicalWindow>().window_index);
    case LOGICAL_UNNEST:
      return extend(op, op.Cast<LogicalUnnest>().unnest_index);
    case LOGICAL_CROSS_PRODUCT: {
      Relation left = unordered(*op.children[0]);
      const Relation right = unordered(*op.children[1]);
      left.from = '(' + left.from + " CROSS JOIN " + right.from + ')';
      left.columns = concatenated(std::move(left.columns), right.columns);
      left.hasSubqueries |= right.hasSubqueries;
      if (!right.where.empty()) addTo(left.where, right.where, " AND ");
      return left;
    }
    case LOGICAL_COMPARISON_JOIN:
    case LOGICAL_ASOF_JOIN:
    case LOGICAL_ANY_JOIN:
      return join(op.Cast<LogicalJoin>());
    case LOGICAL_DEPENDENT_JOIN:
      return dependentJoin(op.Cast<LogicalDependentJoin>());
    case LOGICAL_UNION:
    case LOGICAL_EXCEPT:
    case LOGICAL_INTERSECT: {
      std::string word = op.type == LOGICAL_UNION    ? " UNION "
                         : op.type == LOGICAL_EXCEPT ? " EXCEPT "
                                                     : " INTERSECT ";
      if (op.Cast<LogicalSetOperation>().setop_all) word += "ALL ";
      std::string query;
      for (const auto& input : op.children)
        addTo(query, '(' + selectAll(write(*input)) + ')', word);
      return subquery(query, op.GetColumnBindings());
    }
    case LOGICAL_MATERIALIZED_CTE: {
      if (!used_->hasCte(op.Cast<LogicalCTE>().table_index)) return write(*op.children[1]);
      const std::string definition = defineCte(op.Cast<LogicalMaterializedCTE>());
      const Relation body = write(*op.children[1]);
      return subquery("WITH " + definition + ' ' + selectAll(body), body.columns);
    }
    case LOGICAL_RECURSIVE_CTE: {
      const auto& cte = op.Cast<LogicalRecursiveCTE>();
      if (!cte.key_targets.empty()) throw Declined{"USING KEY is left to DuckDB"};
      const std::string name = cteName(cte.table_index);
      const std::string first = selectAll(write(*op.children[0]));
      ctes_.insert(cte.table_index.index);
      return subquery("WITH RECURSIVE " + name + columnNames(cte.column_count) + " AS ((" + first +
                          (cte.union_all ? ") UNION ALL (" : ") UNION (") +
                          selectAll(write(*op.children[1])) + ")) SELECT * FROM " + name,
                      op.GetColumnBindings());
    }
    case LOGICAL_CTE_REF:
      return cteReference(op.Cast<LogicalCTERef>());
    default:
      throw Declined{"the operator " + op.GetName() + " is left to DuckDB"};
  }
}

SqlWriter::Relation SqlWriter::scan(LogicalGet& get) {
  const Identifier& function = get.function.GetName();
  if (get.ordinality_idx.IsValid() || get.at_clause || get.table_filters.HasFilters())
    throw Declined{"this form of " + function + " is left to DuckDB"};
  if (function == "unnest" && get.children.size() == 1) {
    const Relation list = write(*get.children[0]);
    if (list.columns.size() != 1 || get.input_table_types[0].id() != LogicalTypeId::LIST)
      throw Declined{"this form of unnest is left to DuckDB"};
    return subquery(list.select("unnest(" + listOf(list.columns) + ')'), get.GetColumnBindings());
  }

  const std::string alias = newAlias();
  Relation relation;
  std::function<std::string(idx_t)> use = [](idx_t column) { return "c" + std::to_string(column); };
  if (auto table = get.GetTable(); table && table->IsDuckTable() && function == "seq_scan") {
    auto& stored = table->Cast<DuckTableEntry>();
    const std::string name = resident_.nameOf(context_, stored, began_);
    ResidentTables::Use& used = translation_.tables[name];
    used.table = &stored;
    used.name = name;
    use = [&used, use](idx_t column) {
      used.columns.insert(column);
      return use(column);
    };
    relation.from = name + ' ' + alias;
  } else if (isParquetReader(function)) {
    ParquetFiles& files = translation_.files.emplace_back(context_, get);
    use = [&files](idx_t column) { return files.use(column); };
    relation.from = files.call() + ' ' + alias;
  } else if ((function == "range" || function == "generate_series") && get.children.empty() &&
             get.returned_types[0] == LogicalType::BIGINT) {
    std::string arguments;
    for (const Value& argument : get.parameters) addTo(arguments, spellValue(argument));
    relation.from = function + '(' + arguments + ") " + alias + "(c0)";
  } else {
    throw Declined{"the table function " + function + " is left to DuckDB"};
  }

  for (size_t i = 0; i < get.GetColumnIds().size(); ++i) {
    const ColumnIndex& column = get.GetColumnIds()[i];
    const ColumnBinding binding(get.table_index, ProjectionIndex(i));
    if (!used_->has(binding)) continue;
    if (column.IsVirtualColumn() || column.HasChildren())
      throw Declined{"the column " + get.GetColumnName(column) + " is not a stored one"};
    // Arrow's intervals have nanoseconds, which the host's may overflow.
    if (spellType(get.GetColumnType(column)).find("INTERVAL") != std::string::npos)
      throw Declined{"a column of intervals is left to DuckDB"};
    columns_[relation.columns.emplace_back(binding)] = alias + '.' + use(column.GetPrimaryIndex());
  }
  return relation;
}

SqlWriter::Relation SqlWriter::aggregate(LogicalAggregate& op) {
  Relation input = unordered(*op.children[0]);
  if (input.hasSubqueries) input = enclose(input);
  std::vector<std::string> keys;
  std::string list;
  for (const auto& group : op.groups) addTo(list, keys.emplace_back(spell(*group)));
  const auto spellKeys = [&](const auto& positions) {
    std::string text;
    for (const ProjectionIndex position : positions) addTo(text, keys[position.GetIndex()]);
    return text;
  };

  std::string groupBy;
  if (op.grouping_sets.size() > 1) {
    if (std::set(keys.begin(), keys.end()).size() != keys.size())
      throw Declined{"grouping sets have equal keys"};
    for (const GroupingSet& set : op.grouping_sets) addTo(groupBy, '(' + spellKeys(set) + ')');
    groupBy = " GROUP BY GROUPING SETS (" + groupBy + ')';
  } else {
    for (size_t i = 1; i <= keys.size(); ++i) addTo(groupBy, std::to_string(i));
    groupBy = " GROUP BY " + (keys.empty() ? "()" : groupBy);
    if (keys.empty() && !op.expressions.empty()) groupBy.clear();
  }
  if (!op.expressions.empty()) addTo(list, spell(op.expressions));
  for (const auto& arguments : op.grouping_functions)
    addTo(list, "GROUPING(" + spellKeys(arguments) + ')');
  return subquery(input.select(list, groupBy), op.GetColumnBindings());
}

SqlWriter::Relation SqlWriter::join(LogicalJoin& op) {
  const bool isAny = op.type == LogicalOperatorType::LOGICAL_ANY_JOIN;
  if (op.join_type == JoinType::MARK && !isAny) return markJoin(op.Cast<LogicalComparisonJoin>());
  const bool isAsOf = op.type == LogicalOperatorType::LOGICAL_ASOF_JOIN;
  const bool filtersAfter = op.join_type == JoinType::INNER && !isAsOf;
  std::string where;
  const auto side = [&](LogicalOperator& input) {
    Relation relation = unordered(input);
    if (relation.hasSubqueries || (!relation.where.empty() && !filtersAfter))
      return enclose(relation);
    if (!relation.where.empty()) addTo(where, relation.where, " AND ");
    return relation;
  };
  const Relation left = side(*op.children[0]);
  const Relation right = side(*op.children[1]);

  std::string on;
  if (isAny) {
    on = spell(*op.Cast<LogicalAnyJoin>().condition);
  } else {
    for (const JoinCondition& each : op.Cast<LogicalComparisonJoin>().conditions) {
      addTo(on,
            each.IsComparison()
                ? spellComparison(each.GetComparisonType(), each.GetLHS(), each.GetRHS())
                : spell(each.GetJoinExpression()),
            " AND ");
    }
  }
  const bool onlyFilters = op.join_type == JoinType::SEMI || op.join_type == JoinType::ANTI;
  return {'(' + left.from + (isAsOf ? " ASOF" : "") + joinWord(op.join_type) + right.from + " ON " +
              on + ')',
          onlyFilters ? left.columns : concatenated(left.columns, right.columns), where};
}

SqlWriter::Relation SqlWriter::markJoin(LogicalComparisonJoin& op) {
  Relation left = unordered(*op.children[0]);
  const Relation right = write(*op.children[1]);
  if (op.conditions.size() != 1 || !op.conditions[0].IsComparison())
    throw Declined{"IN of several columns is left to DuckDB"};
  const JoinCondition& condition = op.conditions[0];
  requireComparable(condition.GetLHS());
  columns_[left.columns.emplace_back(op.mark_index, ProjectionIndex(0))] = spellAny(
      spell(condition.GetLHS()), condition.GetComparisonType(), spell(condition.GetRHS()), right);
  left.hasSubqueries = true;
  return left;
}

SqlWriter::Relation SqlWriter::dependentJoin(LogicalDependentJoin& op) {
  const bool isLateral = op.join_type != JoinType::MARK && op.join_type != JoinType::SINGLE;
  Relation left = unordered(*op.children[0]);
  if (isLateral && left.hasSubqueries) left = enclose(left);
  const Relation right = write(*op.children[1]);
  if (isLateral) {
    if (op.join_type != JoinType::INNER && op.join_type != JoinType::LEFT)
      throw Declined{"this lateral join is left to DuckDB"};
    const Relation lateral = enclose(right);
    left.from = '(' + left.from + joinWord(op.join_type) + "LATERAL " + lateral.from + " ON " +
                (op.condition ? spell(*op.condition) : "true") + ')';
    left.columns = concatenated(std::move(left.columns), lateral.columns);
    return left;
  }

  left.hasSubqueries = true;
  if (op.join_type == JoinType::SINGLE) {
    if (op.condition) throw Declined{"this subquery is left to DuckDB"};
    for (const ColumnBinding& column : right.columns) {
      columns_[column] = '(' + right.select(spellColumn(column)) + ')';
      left.columns.push_back(column);
    }
    return left;
  }
  std::string mark;
  if (!op.condition) {
    mark = "EXISTS (" + selectAll(right) + ')';
  } else if (BoundComparisonExpression::IsComparison(*op.condition)) {
    const auto& sides = op.condition->Cast<BoundFunctionExpression>().GetChildren();
    requireComparable(*sides[0]);
    mark = spellAny(spell(*sides[0]), op.condition->GetExpressionType(), spell(*sides[1]), right);
  } else {
    throw Declined{"this subquery is left to DuckDB"};
  }
  columns_[left.columns.emplace_back(op.mark_index, ProjectionIndex(0))] = mark;
  return left;
}

SqlWriter::Relation SqlWriter::distinct(LogicalDistinct& op) {
  Relation input = unordered(*op.children[0]);
  if (input.hasSubqueries) input = enclose(input);
  const std::string list = listOf(input.columns);
  const std::string keys = spell(op.distinct_targets);
  if (op.order_by && keys != list) input.orderBy = spell(op.order_by->orders);
  return subquery(input.select((keys == list ? "DISTINCT " : "DISTINCT ON (" + keys + ") ") + list),
                  input.columns);
}

SqlWriter::Relation SqlWriter::limit(LogicalLimit& op) {
  Relation input = write(*op.children[0]);
  if (!input.limit.empty()) input = enclose(input);
  for (const auto& [word, count] :
       {std::pair{" LIMIT ", &op.limit_val}, std::pair{" OFFSET ", &op.offset_val}}) {
    if (count->Type() == LimitNodeType::UNSET) continue;
    if (count->Type() != LimitNodeType::CONSTANT_VALUE) throw Declined{"a LIMIT is not a constant"};
    input.limit += word + std::to_string(count->GetConstantValue());
  }
  return input;
}

SqlWriter::Relation SqlWriter::extend(LogicalOperator& op, TableIndex index) {
  Relation input = unordered(*op.children[0]);
  if (input.hasSubqueries) input = enclose(input);
  std::string list = listOf(input.columns);
  addTo(list, spell(op.expressions));
  return subquery(input.select(list),
                  concatenated(input.columns, LogicalOperator::GenerateColumnBindings(
                                                  index, op.expressions.size())));
}

std::string SqlWriter::defineCte(LogicalMaterializedCTE& op) {
  const Relation rows = write(*op.children[0]);
  ctes_.insert(op.table_index.index);
  const char* how = op.materialize == CTEMaterialize::CTE_MATERIALIZE_ALWAYS  ? "MATERIALIZED ("
                    : op.materialize == CTEMaterialize::CTE_MATERIALIZE_NEVER ? "NOT MATERIALIZED ("
                                                                              : "(";
  return cteName(op.table_index) + columnNames(rows.columns.size()) + " AS " + how +
         selectAll(rows) + ')';
}

SqlWriter::Relation SqlWriter::cteReference(LogicalCTERef& op) {
  if (op.is_recurring) throw Declined{"USING KEY is left to DuckDB"};
  if (!ctes_.contains(op.cte_index.index)) {
    const auto outer = outerCtes_.find(op.cte_index.index);
    if (outer == outerCtes_.end()) throw Declined{"it reads a WITH that is outside it"};
    const std::string definition = defineCte(*outer->second);
    addTo(borrowedCtes_, definition);
  }
  const std::string alias = newAlias();
  Relation relation{cteName(op.cte_index) + ' ' + alias, op.GetColumnBindings()};
  for (size_t i = 0; i < relation.columns.size(); ++i)
    columns_[relation.columns[i]] = alias + ".c" + std::to_string(i);
  return relation;
}

}  // namespace kiln::extension
