#pragma once

#include <mutex>
#include <set>

#include "QueryEngine/Execution/PreparedQuery.h"

namespace kiln {

class Backend;
class Target;

/// What compiles plans for one device, with the cache of their kernels. Thread-safe.
struct Toolchain {
  explicit Toolchain(std::shared_ptr<ComputeDevice> device);
  ~Toolchain();

  /// The CPU's, made when first asked for; null if this is it.
  std::shared_ptr<Toolchain> lastResort();

  const std::shared_ptr<ComputeDevice> device;
  const std::unique_ptr<Target> target;
  const std::unique_ptr<Backend> backend;

 private:
  std::mutex mutex_;
  std::shared_ptr<Toolchain> cpu_;
};

using UsedFields = std::vector<std::pair<Table*, std::set<size_t>>>;
/// Narrows the plan to the columns and first rows that it needs, and lists those.
UsedFields findUsedFields(QueryInput& input, ComputeDevice& device, const StopToken& stop);
void loadFields(const UsedFields& fields, const QueryInput& input, ComputeDevice& device,
                const StopToken& stop);
/// Does both, ahead of `prepareQuery`, and returns the time it took.
double loadColumns(QueryInput& input, ComputeDevice& device, const StopToken& stop);

/// Loads the columns that the plan uses, optimises it and compiles it.
/// @throws UnsupportedError  Kiln has no code for part of it; the message names that part.
std::shared_ptr<const PreparedQuery> prepareQuery(QueryInput input,
                                                  std::shared_ptr<Toolchain> toolchain,
                                                  const StopToken& stop);

enum class ExplainStage : uint8_t { Plan, Ir, Ptx };

/// The optimised plan with its pipelines, their optimised IR, or their PTX; in the last two, each
/// kernel is a module that starts with a comment line "; kernel N: ..." or "// kernel N: ...".
/// @param computeCapability  Such as 90 to generate code for that GPU, present or not. 0 means the
///        toolchain's device or, for PTX on the CPU, 90.
std::string explainQuery(QueryInput input, const Toolchain& toolchain, ExplainStage stage,
                         int computeCapability, const StopToken& stop);

}  // namespace kiln
