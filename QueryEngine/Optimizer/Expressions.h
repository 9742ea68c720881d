#pragma once

#include <optional>
#include <vector>

#include "QueryEngine/Optimizer/ColumnSet.h"
#include "QueryEngine/Plan/Functions.h"

// What the optimizer knows about expressions without looking at data. A function that it does not
// know is assumed to be capable of anything.

namespace kiln::optimizer {

using Conditions = std::vector<ExprPtr>;

/// Whether `expr` calls one of `functions`.
bool callsAny(const Expr& expr, std::initializer_list<std::string_view> functions);

/// The column that `expr` is, perhaps cast to an integer type that holds all its values; or null.
ExprPtr widenedColumn(const ExprPtr& expr);

ExprPtr booleanLiteral(bool value);
ExprPtr isNotNull(ExprPtr value);

/// The columns of which any one, when NULL, makes `expr` NULL.
ColumnSet strictColumns(const Expr& expr);

/// The columns that are not NULL wherever `condition` is TRUE.
ColumnSet rejectedColumns(const Expr& condition);
/// The same for the pairs that a join matches.
ColumnSet rejectedColumns(const Join& join);

bool isNeverNull(const Expr& expr, const ColumnSet& nonNull);

/// The equality that a key stands for.
ExprPtr asCondition(const Join::Key& key);

/// The key that `condition` stands for, if it equates something of each side.
std::optional<Join::Key> asKey(const Expr& condition, const ColumnSet& probe,
                               const ColumnSet& build);

/// Appends the conjuncts of `condition`, with those common to all branches of an OR taken out of
/// it. This changes the order of evaluation, so `condition` must be unable to fail.
void splitAndFactor(const ExprPtr& condition, Conditions& conjuncts);

/// A condition on `columns` alone that is TRUE wherever `condition` is, or null.
ExprPtr impliedOn(const ExprPtr& condition, const ColumnSet& columns);

/// Decides comparisons of integer literals, and the branches of a CASE that these settle.
ExprPtr foldConstants(const ExprPtr& expr);

/// `expr` in terms of the input of `compute`; null if that would be very large.
ExprPtr inlineDefinitions(const ExprPtr& expr, const Compute& compute);

}  // namespace kiln::optimizer
