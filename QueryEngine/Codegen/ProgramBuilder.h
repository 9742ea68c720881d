#pragma once

#include <map>

#include "QueryEngine/Codegen/FloatSums.h"
#include "QueryEngine/Codegen/Program.h"
#include "QueryEngine/Plan/HostValues.h"
#include "QueryEngine/Storage/ForeignEvaluator.h"

namespace kiln {

struct StoredColumn;
using StoredPtr = std::shared_ptr<const StoredColumn>;

struct CodegenOptions {
  const Target& target;
  ForeignEvaluator* evaluator;  ///< May be null.
  std::string timeZone;
  const StopToken& stop;
  UserFunctions functions;
  uint64_t memoryLimitBytes = UINT64_MAX;
  FloatSums floatSums = FloatSums::Scaled;
  /// Lets it refuse a query that DuckDB would run far sooner.
  bool mayFallBack = false;
  Delegation delegation = Delegation::Lookups;
  /// Counts, allocates and fills the results.
  std::function<void(const DelegatedRows&, Frame&)> evaluateRows;
};

/// What the kernels of one query share while they are generated.
class ProgramBuilder {
 public:
  explicit ProgramBuilder(const CodegenOptions& options) : options_(options) {}

  const CodegenOptions& options() const { return options_; }
  const Target::Traits& traits() const { return options_.target.traits(); }
  Program& program() { return program_; }

  Slot addSlot(uint64_t initial = 0);
  /// Two neighbouring slots, the low half first.
  Slot addWideSlot(Int128 initial);

  /// Adds a step that only works out sizes.
  void addArithmetic(std::function<void(Frame&)> run);

  /// Makes `node` the owner of the steps from `first` on that have none yet.
  void claimSteps(size_t first, const Node& node);

  /// How kernels read a table's column.
  StoredPtr stored(const ColumnPtr& column);
  Slot rankIndex(const ColumnPtr& column);

 private:
  CodegenOptions options_;
  Program program_;
  std::map<const Column*, StoredPtr> stored_;
};

}  // namespace kiln
