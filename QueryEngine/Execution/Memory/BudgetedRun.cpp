#include "QueryEngine/Execution/Memory/BudgetedRun.h"

#include <algorithm>

#include "QueryEngine/Execution/Memory/Shortage.h"
#include "QueryEngine/Execution/Results/Ranges.h"

namespace kiln {
namespace {

BoundInputs bindInputs(const Residency& residency, const StopToken& stop) {
  try {
    return residency.bind(stop);
  } catch (const OutOfMemoryError& error) {
    throw ShortageError(error.what(), 0, nullptr);
  }
}

}  // namespace

ResultSet runWithinBudget(const Executable& executable, const StopToken& stop,
                          const RunRequest& request, std::vector<StepProfile>* profile) {
  MemoryBudget& budget = budgetOf(executable.device());
  const uint64_t limit = budget.use().limit;
  uint64_t working = executable.workingBytes();
  for (bool alone = false;; alone = true) {
    const Residency residency(executable, working);
    const Admission::Turn turn(budget.admission(), alone ? limit : residency.bytes(), stop);
    try {
      BoundInputs inputs = bindInputs(residency, stop);
      if ((request.streams || request.byRanges) && inputs.streamed.empty()) {
        return runInRanges(executable, std::move(inputs), stop, request);
      }
      return runProgram(executable, std::move(inputs), stop, request, profile);
    } catch (const ShortageError& shortage) {
      const bool leastColumns = residency.holdsNone() || working >= limit;
      if (shortage.workingBytes > limit || (alone && leastColumns)) throw;
      working = std::min(limit, std::max({2 * residency.workingBytes(), limit / 16 + 1,
                                          shortage.workingBytes / 4 * 5}));
      if (profile != nullptr) profile->clear();
    }
  }
}

}  // namespace kiln
