#pragma once

#include <optional>
#include <span>

#include "QueryEngine/Plan/Plan.h"

namespace kiln {

// The limits that docs/embedding.md states. They bound the recursion of every later stage.
inline constexpr size_t kMaxPlanDepth = 300;  ///< Of operators, and again of each expression.
inline constexpr size_t kMaxPlanOperators = 2000;
inline constexpr size_t kMaxPlanJoins = 256;

struct TableSchema {
  std::string name;
  std::vector<Field> fields;
};

/// A plan that stands alone: it names its tables, and says what it takes their columns to be.
struct PlanDocument {
  Plan plan;
  std::vector<TableSchema> tables;  ///< By `Scan::table`.

  PlanDocument clone() const;

  /// Takes over the columns, tables and shared nodes of `other`, and returns the rest of it with
  /// the ids that they now have.
  std::pair<NodePtr, std::vector<Plan::Output>> absorb(PlanDocument other);

  /// `validate`, and all that a plan from outside needs besides: its size, its scans, and the types
  /// in its calls.
  /// @throws InputError  The message names the node and the column.
  void check() const;

  /// By `parameterIndex`; nothing for one that the plan does not use.
  /// @throws InputError  One is used with two types.
  std::vector<std::optional<Type>> parameters() const;
};

NodePtr cloneNode(const Node& node);
Plan clonePlan(const Plan& plan);

/// `forEachNode` for the shared nodes, and then the root.
void forEachNode(Plan& plan, FunctionRef<void(Node&)> visit);
void forEachNode(const Plan& plan, FunctionRef<void(const Node&)> visit);

/// Makes each parameter a literal. `values` are by `parameterIndex`.
void bindParameters(Plan& plan, std::span<const Scalar> values);

}  // namespace kiln
