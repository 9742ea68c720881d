#pragma once

#include <limits>
#include <set>

#include "QueryEngine/Plan/Functions.h"

// What SQL has and `Plan` lacks, in terms of what it has. Every importer builds on these.

namespace kiln {

/// The columns of an operator, in the order in which a foreign plan's expressions count them.
using Columns = std::vector<ColumnId>;

/// Holds the place of a column such as `rowid`, which DuckDB scans when it needs no other.
inline constexpr ColumnId kPseudoColumn = std::numeric_limits<ColumnId>::max();

/// A translated operator.
struct Relation {
  NodePtr node;
  Columns columns;
};

/// `column`, unless it is `kPseudoColumn`, which is refused.
ColumnId realColumn(ColumnId column);
/// A new column with the same name and type.
ColumnId copyColumn(Plan& plan, ColumnId column);
std::vector<ExprPtr> refsTo(const Columns& columns, const Plan& plan);
Columns concatenated(Columns first, const Columns& second);

/// A node of `Plan::shared`, and its columns.
struct SharedRows {
  size_t index = 0;
  Columns columns;
};
SharedRows shareRows(Plan& plan, Relation relation);
/// With new columns.
Relation readRows(Plan& plan, const SharedRows& rows);

/// `input` itself if there are no conditions.
NodePtr filtered(NodePtr input, const std::vector<ExprPtr>& conditions);

/// A call of `random` or `uuid` in terms of random bits; null for any other function.
ExprPtr randomValue(std::string_view function);
/// See `kEffectFunction`.
ExprPtr withEffect(const ExprPtr& value);
/// Puts a `Draw` beneath a node whose expressions need random bits.
void drawRandomBits(Node& node, Plan& plan);

/// One row for each combination of `keys`: the first in `order`.
Relation deduplicate(Relation input, const std::vector<ExprPtr>& keys, std::vector<Sort::Key> order,
                     Plan& plan);
Relation deduplicate(Relation input, Plan& plan);

// The inputs of the next four have columns of the same types.

/// The rows of each input in turn.
Relation unionOf(std::vector<Relation> inputs, Plan& plan);
/// @param keepsCopies  SQL's ALL.
Relation intersectionOf(Relation left, Relation right, bool keepsCopies, Plan& plan);
Relation differenceOf(Relation left, Relation right, bool keepsCopies, Plan& plan);
/// `round` reads the `WorkingRows` of `id`.
Relation recursionOf(size_t id, Relation start, Relation round, bool keepsCopies, Plan& plan);

/// Positions among the keys.
using GroupingSet = std::set<size_t>;

/// The rows of each set in turn, in the same columns as `whole` and then in `labels`.
/// @param whole  An Aggregate by all the keys.
/// @param labelsOf  Gives the constants that the set at a position has in `labels`.
NodePtr groupBySets(NodePtr whole, const std::vector<GroupingSet>& sets, const Columns& labels,
                    FunctionRef<std::vector<ExprPtr>(size_t)> labelsOf, Plan& plan);
/// What `grouping(...)` gives: a bit for each of its keys that the set leaves out.
ExprPtr groupingBits(const std::vector<size_t>& keys, const GroupingSet& set);

/// Puts a node above `input` for each way in which the windows partition and order rows.
/// @param singles  Each has one function.
NodePtr stackWindows(NodePtr input, std::vector<Window> singles, Plan& plan);

/// Puts a window above `node` that numbers its rows, and returns the number.
ExprPtr addRowNumbers(NodePtr& node, std::vector<ExprPtr> partition, std::vector<Sort::Key> order,
                      Plan& plan);

}  // namespace kiln
