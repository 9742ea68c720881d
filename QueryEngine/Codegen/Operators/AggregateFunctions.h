#pragma once

#include "QueryEngine/Codegen/Structures/Grouping.h"
#include "QueryEngine/Plan/Plan.h"

namespace kiln {

/// Emits an aggregate's value from the states of its group, in a later kernel.
using Finalizer = std::function<SqlValue(Kernel&, const std::vector<Value>& states)>;

/// Breaks aggregate functions down into accumulators, which it adds to `grouped` with the row's
/// contributions. Functions of one argument share them: avg(x) costs nothing beside sum(x).
class AggregateFunctions {
 public:
  AggregateFunctions(Kernel& kernel, GroupedRow& grouped);
  ~AggregateFunctions();

  /// @throws UnsupportedError  Kiln lacks the function, or lacks it for that type.
  Finalizer add(const Aggregate::Function& function, const Type& resultType);

  class Input;

 private:
  Input& inputOf(const Aggregate::Function& function);

  Kernel& kernel_;
  GroupedRow& grouped_;
  std::vector<std::unique_ptr<Input>> inputs_;
  std::optional<size_t> rowCount_;
};

}  // namespace kiln
