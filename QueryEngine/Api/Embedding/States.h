#pragma once

#include "QueryEngine/Engine/Registry.h"
#include "QueryEngine/Engine/RunningCalls.h"
#include "QueryEngine/Plan/PlanDocument.h"
#include "kiln/Runtime.h"

// What the handles of kiln/Runtime.h point at.

namespace kiln {

struct Runtime::State {
  explicit State(const RuntimeOptions& options);

  Engine engine;
  Registry registry;
};

/// What one run shares with those who watch it.
struct RunControl {
  CallPtr call = std::make_shared<Call>();
  std::atomic<uint64_t> rowsLoaded{0};
  RunProgress progress;
};

struct PreparedPlan::State {
  State(std::shared_ptr<Runtime::State> runtime, const PlanDocument& plan);

  RunResult run(RunOptions options, RunControl& control);

 private:
  /// Whether it is better to run one query with any values than to plan for each.
  bool prefersGeneric(const Definitions& definitions) const;
  Registry::Queries::Query compile(const Definitions& definitions,
                                   const Registry::Queries::Key& values, RunControl& control) const;
  Registry::Queries::Query compileFor(std::map<std::string, ArrowInput> streams,
                                      const std::vector<Scalar>& values, RunControl& control);

  const std::shared_ptr<Runtime::State> runtime_;
  const std::vector<std::optional<Type>> parameters_;
  PlanDocument document_;
  std::optional<Registry::Queries> queries_;
};

}  // namespace kiln
