#pragma once

#include "QueryEngine/Import/Relational/Relation.h"
#include "QueryEngine/Import/Substrait/Call.h"
#include "QueryEngine/Import/Substrait/Substrait.h"

namespace kiln::substrait {

/// A translated relation. Within a subquery, one that depends on the outer row is worked out for
/// all outer rows at once: see Subqueries.cpp.
struct Rows : Relation {
  Columns outer;                 ///< If so, a column for each field of the `Domain`.
  std::vector<Sort::Key> order;  ///< By which a sort has put them.
  bool lostOrder = false;        ///< A subquery has been joined to them since.
};

/// What an expression can see, and add to.
struct Scope {
  Columns columns;
  std::vector<Rows*> inputs;  ///< Whose columns those are. A subquery is joined to one of them.
  std::vector<Window>* windows = nullptr;  ///< Collects window functions, where they may stand.
};

/// The different values that a subquery takes from the rows around it.
struct Domain {
  struct Field {
    int64_t stepsOut;
    int64_t position;
    auto operator<=>(const Field&) const = default;
  };
  std::vector<Field> fields;
  SharedRows rows;  ///< With a column for each field.
};

class Translator {
 public:
  explicit Translator(const Message& plan) : message_(plan), declarations_(plan) {}
  SubstraitPlan run();

 private:
  /// Bounds the recursion, which a reference can take past the depth of the messages.
  class Nested;

  // Relations.cpp
  Rows relation(const Message& rel);
  Rows read(const Message& rel);
  Rows virtualTable(const Message& table, const std::vector<Field>& fields);
  Rows filter(const Message& rel);
  Rows project(const Message& rel);
  Rows window(const Message& rel);
  Rows sort(const Message& rel);
  Rows fetch(const Message& rel);
  Rows set(const Message& rel);
  Rows reference(const Message& rel);
  void keepWhere(Rows& rows, const Message& test);
  void extend(Rows& rows, FunctionRef<Exprs(Scope&)> values);
  ColumnId columnWith(Rows& rows, const ExprPtr& value);
  std::optional<uint64_t> rowCount(const Message& given);

  // Joins.cpp
  Rows join(const Message& rel);
  ExprPtr joinCondition(const Message& rel, Scope& both);
  Rows joined(Join join, Rows probe, Rows build);

  // Groupings.cpp
  Rows aggregate(const Message& rel);
  Rows grouped(const Message& rel);

  // Expressions.cpp
  ExprPtr expression(const Message& expr, Scope& scope);
  Exprs expressions(std::span<const Message> list, Scope& scope);
  ExprPtr condition(const Message& expr, Scope& scope);
  ExprPtr expressionOfKind(const Message& kind, Scope& scope);
  ExprPtr selection(const Message& reference, Scope& scope);
  ExprPtr branches(const Message& kind, Scope& scope);
  ExprPtr cast(const Message& kind, Scope& scope);
  ExprPtr nested(const Message& kind, Scope& scope);
  ExprPtr lambda(const Message& kind, Scope& scope);
  ExprPtr parameter(const Message& kind) const;
  Call callOf(const Message& function, Scope& scope);
  Aggregate::Function functionOf(const ExprPtr& shape, const Message& function,
                                 const std::vector<Sort::Key>& order = {});
  /// @param keys  Has the partitions and the sorts.
  ExprPtr windowFunction(const Message& function, const Message& keys, Scope& scope);
  std::vector<Sort::Key> sortKeys(const Message& owner, Scope& scope);

  // Subqueries.cpp
  ExprPtr subquery(const Message& kind, Scope& scope);
  ExprPtr outerField(Domain::Field field, Scope& scope);
  Rows domainRows();
  /// Repeats rows that do not depend on the outer row for each of those.
  void correlate(Rows& rows);
  /// Has two sides match only for the same outer row.
  void addOuterKeys(Join& join, const Columns& probe, const Columns& build) const;

  const Message& message_;
  const Declarations declarations_;
  SubstraitPlan result_;
  Plan& plan_ = result_.document.plan;

  const Domain* domain_ = nullptr;  ///< Of the subquery that is being translated.
  std::vector<Exprs> lambdas_;      ///< The parameters of those around the current expression.
  size_t lambdaParameters_ = 0;
  std::map<const Message*, SharedRows, ByContent> groupings_;
  struct Referred {
    SharedRows rows;
    size_t width = 0;
    std::vector<Sort::Key> order;
  };
  std::map<size_t, std::optional<Referred>> references_;  ///< Empty while it is translated.
  size_t depth_ = 0;
  size_t relations_ = 0;
  size_t terms_ = 0;
};

class Translator::Nested {
 public:
  explicit Nested(Translator& owner) : depth_(owner.depth_) {
    if (++depth_ > kMaxMessageDepth / 2)
      throw InputError("The Substrait plan is nested too deeply");
  }
  Nested(const Nested&) = delete;
  Nested& operator=(const Nested&) = delete;
  ~Nested() { --depth_; }

 private:
  size_t& depth_;
};

inline Scope scopeOf(Rows& rows) { return {rows.columns, {&rows}}; }

}  // namespace kiln::substrait
