#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "QueryEngine/Plan/Expr.h"

// A plan is a tree of operators over columns that have plan-wide ids. Members marked "Optimizer"
// are advice or proofs that it adds; a plan is complete without them.

namespace kiln {

/// Optimizer: a row can be dropped early unless its `column` occurs in one key of a join's build
/// side. That join is an ancestor with this node under its probe side, and dropping such rows
/// (those with a NULL too) here changes no result.
struct KeyFilter {
  uint32_t join;       ///< `Join::id`.
  uint32_t key;        ///< Position in `Join::keys`. The column has the type of that key.
  ColumnId column;     ///< One that this node defines.
  double selectivity;  ///< Estimated share of rows that pass, taken alone.
};

/// Reads a table, in its row order.
struct Scan {
  struct Binding {
    size_t field;  ///< Position in the table's schema.
    ColumnId column;
  };
  size_t table;  ///< Position among the tables that accompany the plan.
  std::vector<Binding> columns;
  std::vector<KeyFilter> keyFilters;
};

/// Reads the rows of `Plan::shared[index]`, which are computed once however often they are read.
struct SharedScan {
  struct Binding {
    ColumnId source;  ///< A column of the shared node.
    ColumnId column;
  };
  size_t index;
  std::vector<Binding> columns;
  std::vector<KeyFilter> keyFilters;
};

/// Constant rows: none for an empty result, or one with no columns for a SELECT without FROM.
struct Values {
  std::vector<ColumnId> columns;
  std::vector<std::vector<ExprPtr>> rows;  ///< Expressions without column references.
};

/// The BIGINTs start, start + step, ...: `count` of them.
struct Series {
  ColumnId column;
  int64_t start;
  int64_t step;
  uint64_t count;
};

/// Keeps the rows for which every condition is TRUE. Those that can fail are tested in this order.
struct Filter {
  std::vector<ExprPtr> conditions;
};

/// Adds columns to those of its input, in order: one may refer to those before it.
struct Compute {
  struct Definition {
    ColumnId column;
    ExprPtr value;
  };
  std::vector<Definition> definitions;
};

/// One row for each distinct combination of `keys`; with no keys, exactly one row.
struct Aggregate {
  struct Key {
    ColumnId column;
    ExprPtr value;
    /// Optimizer: the other keys determine this one, so it need not be hashed or compared.
    bool dependent = false;
  };
  struct Function {
    ColumnId column;
    /// DuckDB's name: count_star, count, sum, avg, min, max, first, var_samp, stddev_pop, ...
    std::string name;
    std::vector<ExprPtr> args;
    bool distinct = false;
    ExprPtr filter;  ///< May be null.
  };
  std::vector<Key> keys;
  std::vector<Function> functions;
  bool delegated = false;  ///< Optimizer: DuckDB groups the rows, as Kiln lacks a function.
};

/// Which rows a join yields. Its first input is the probe side, which streams; its second is the
/// build side, which is held in a table.
enum class JoinKind : uint8_t {
  Inner,      ///< Matching pairs. With no keys, a cross or inequality join.
  Left,       ///< Those, and each unmatched probe row padded with NULLs.
  Right,      ///< Those, and each unmatched build row padded with NULLs.
  Full,       ///< Those, and the unmatched rows of both sides.
  Single,     ///< Left, but a probe row with two matches is an error: a scalar subquery.
  Semi,       ///< Probe rows that have a match.
  Anti,       ///< Probe rows that have none.
  RightSemi,  ///< Build rows that have a match.
  RightAnti,  ///< Build rows that have none.
  Mark,       ///< Each probe row, and the BOOLEAN `mark`: TRUE if it has a match. Otherwise NULL
              ///< if `markCondition` is NULL for a pair that passes all else, or FALSE.
};

/// A pair of rows matches when all keys are equal and all conditions are TRUE.
struct Join {
  struct Key {
    ExprPtr probe;
    ExprPtr build;          ///< Has the type of `probe`.
    bool nullSafe = false;  ///< NULL matches NULL.
  };
  JoinKind kind = JoinKind::Inner;
  std::vector<Key> keys;
  std::vector<ExprPtr> conditions;
  ColumnId mark = 0;
  /// Of a Mark join: the three-valued comparison of IN or ANY, such as `probe = build`, which a
  /// match must pass too. Null for EXISTS, whose mark is never NULL.
  ExprPtr markCondition;

  uint32_t id = 0;           ///< Optimizer: unique in the plan, and not 0.
  bool uniqueBuild = false;  ///< Optimizer: proved that no two build rows have equal keys.
};

/// Orders rows. Filter, Compute and Limit above it keep that order.
struct Sort {
  struct Key {
    ExprPtr value;
    bool descending = false;
    bool nullsFirst = false;
  };
  std::vector<Key> keys;
  std::optional<uint64_t> limit;  ///< Rows after this many are not yielded.
};

/// Skips `offset` rows and yields the next `count`, in its input's order where that has one.
struct Limit {
  uint64_t offset = 0;
  std::optional<uint64_t> count;
};

/// The rows of each input in turn.
struct UnionAll {
  std::vector<ColumnId> columns;
  std::vector<std::vector<ColumnId>> sources;  ///< For each input, a column for each of `columns`.
};

/// Adds to each row functions of the rows that have its `partition` keys, taken in `order`. Rows
/// that tie in that order are peers. With no keys at all, rows stay in the input's order; otherwise
/// they come in none.
struct Window {
  enum class Unit : uint8_t { Rows, Range, Groups };
  enum class Exclusion : uint8_t { None, CurrentRow, Group, Ties };

  struct Bound {
    enum class Kind : uint8_t { Unbounded, Preceding, Current, Following };
    Kind kind = Kind::Unbounded;
    Unit unit = Unit::Range;
    /// Of Preceding and Following. For Rows and Groups, a BIGINT distance. For Range, the value
    /// of the only order key at which the frame ends, such as `day - 7`.
    ExprPtr value;
  };

  /// The rows that an aggregate, first_value, last_value or nth_value sees.
  struct Extent {
    Bound start;
    Bound end{.kind = Bound::Kind::Current};
    Exclusion exclusion = Exclusion::None;
  };

  struct Function {
    /// An aggregate, or one of row_number(), rank(), dense_rank(), percent_rank(), cume_dist(),
    /// ntile(BIGINT), lag(value[, BIGINT[, default]]), lead(the same), first_value(value),
    /// last_value(value) and nth_value(value, BIGINT).
    Aggregate::Function call;
    Extent frame;
    bool ignoreNulls = false;  ///< Of lag, lead and the three that end in _value.

    bool isAggregate() const;
  };

  std::vector<ExprPtr> partition;
  std::vector<Sort::Key> order;
  std::vector<Function> functions;
};

/// Pairs each row of its first input with the nearest row of its second among those that have
/// equal keys and pass `nearest`.
struct AsofJoin {
  std::vector<Join::Key> keys;
  /// `probe >= build`, or the same with >, <= or <, each operand being over its own side.
  ExprPtr nearest;
  bool keepsUnmatched = false;  ///< Padded with NULLs.
};

/// Repeats each row for every element of the longest of its `lists`, in their order. Each column
/// has the element of its list, or NULL if that is shorter.
struct Unnest {
  std::vector<Compute::Definition> lists;
};

/// Adds UBIGINTs of random bits, which differ from run to run.
struct Draw {
  std::vector<ColumnId> columns;
};

/// The rows of its first input, and then those of its second, which is worked out again and again
/// until it has none.
struct Recursion {
  size_t id;
  std::vector<ColumnId> columns;
  std::vector<std::vector<ExprPtr>> values;  ///< For each input, one for each of `columns`.
};

/// Beneath the second input of a Recursion: the rows that its last round added.
struct WorkingRows {
  size_t recursion;
  std::vector<ColumnId> columns;
  bool ofAllRounds = false;
};

struct Node;
using NodePtr = std::unique_ptr<Node>;

struct Node {
  using Operator =
      std::variant<Scan, SharedScan, Values, Series, Filter, Compute, Aggregate, Join, Sort, Limit,
                   UnionAll, Window, AsofJoin, Unnest, Draw, Recursion, WorkingRows>;
  Operator op;
  std::vector<NodePtr> inputs;

  /// Optimizer: the columns that are used above this node, ascending. Of a shared node, those that
  /// any of its scans reads.
  std::vector<ColumnId> output;
  /// Optimizer: the rows that this node yields, after the key filters below it.
  double estimatedRows = 0;

  template <typename Op>
  Op* as() {
    return std::get_if<Op>(&op);
  }
  template <typename Op>
  const Op* as() const {
    return std::get_if<Op>(&op);
  }
};

template <typename... Inputs>
NodePtr makeNode(Node::Operator op, Inputs... inputs) {
  auto node = std::make_unique<Node>();
  node->op = std::move(op);
  (node->inputs.push_back(std::move(inputs)), ...);
  return node;
}

struct Plan {
  struct Output {
    std::string name;
    ColumnId column;
  };

  std::vector<Field> columns;   ///< By `ColumnId`. Names are for people only.
  std::vector<NodePtr> shared;  ///< Each may read those before it.
  NodePtr root;
  std::vector<Output> outputs;

  ColumnId addColumn(std::string name, Type type) {
    columns.push_back({std::move(name), std::move(type)});
    return static_cast<ColumnId>(columns.size() - 1);
  }
  ExprPtr ref(ColumnId column) const { return columnRef(column, columns[column].type); }
};

/// Calls `visit` for each expression of the node itself; it may replace them.
void forEachExpr(Node& node, FunctionRef<void(ExprPtr&)> visit);
void forEachExpr(const Node& node, FunctionRef<void(const ExprPtr&)> visit);

/// Calls `visit` for each column that the node itself defines; it may renumber them.
void forEachDefinition(Node& node, FunctionRef<void(ColumnId&)> visit);
void forEachDefinition(const Node& node, FunctionRef<void(ColumnId)> visit);

/// Calls `visit` for the node and all below it, inputs first. Shared nodes are not entered.
void forEachNode(Node& node, FunctionRef<void(Node&)> visit);
void forEachNode(const Node& node, FunctionRef<void(const Node&)> visit);

/// Such a plan must run in one piece, since its rounds are a loop within one program.
bool hasRecursion(const Plan& plan);

/// Whether the columns of `node.inputs[input]` are available above the node.
bool yieldsInput(const Node& node, size_t input);

/// Every column that the node can yield, whether or not it is used.
std::vector<ColumnId> availableColumns(const Node& node);

/// @throws InputError  A node has the wrong inputs, or uses a column that is not available to it,
///         or has another type. The message names the node and the column.
void validate(const Plan& plan);

/// The name of the operator's struct, or of the enumerator.
std::string_view operatorName(const Node& node);
std::string_view toString(JoinKind kind);

/// One line for the node itself, and the whole plan as an indented tree. `tableNames` are by
/// `Scan::table`.
std::string describe(const Plan& plan, const Node& node,
                     const std::vector<std::string>& tableNames);
std::string describe(const Plan& plan, const std::vector<std::string>& tableNames);

}  // namespace kiln
