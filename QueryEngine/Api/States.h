#pragma once

#include "QueryEngine/Engine/Engine.h"
#include "QueryEngine/Plan/PlanDocument.h"
#include "kiln/Runtime.h"

// What the handles of kiln/Runtime.h point at.

namespace kiln {

struct Runtime::State : Engine {
  using Engine::Engine;
};

/// Whether Kiln may have code for the call once it knows the values of its parameters, as it must
/// for a pattern or a format.
bool mayBeForParameters(const UnsupportedError& error);

/// What one run shares with those who watch it.
struct RunControl {
  explicit RunControl(std::shared_ptr<Engine> owner, const std::stop_token& stop = {})
      : engine(std::move(owner)), call(engine->calls().begin(this, 0, stop)) {}

  std::shared_ptr<Engine> engine;
  CallPtr call;
  std::atomic<uint64_t> rowsLoaded{0};
  RunProgress progress;
  std::vector<Scalar> parameters;
  ReadyQueryPtr query;  ///< Of a run that streams.
};

struct PreparedPlan::State {
  State(std::shared_ptr<Engine> owner, const PlanDocument& plan);

  RunResult run(RunOptions options, RunControl& control);
  /// @param byBatches  See `RunRequest::streams`.
  ResultSet compute(RunOptions options, RunControl& control, bool byBatches, Profile& profile);

  const std::shared_ptr<Engine> engine;

 private:
  /// Whether it is better to run one query with any values than to plan for each.
  bool prefersGeneric(const Definitions& definitions) const;
  /// Takes the values with each run, unless they are given.
  ReadyQueryPtr compile(const Definitions& definitions, const std::vector<Scalar>* values,
                        RunControl& control) const;
  /// Says whether `compile` got through without the parameters' values.
  bool tryWithoutValues(FunctionRef<void()> compile);
  ReadyQueryPtr compileFor(const Definitions& streams, const std::vector<Scalar>& values,
                           RunControl& control);

  const std::vector<std::optional<Type>> parameters_;
  PlanDocument document_;
  std::set<std::string> tables_;
  std::optional<PlanCache> queries_;
  std::atomic<bool> needsValues_ = false;  ///< See `mayBeForParameters`.
};

}  // namespace kiln
