#pragma once

#include "QueryEngine/Execution/Run.h"

namespace kiln {

/// The steps of a program, each with its stages.
std::string describeSteps(const Program& program);

/// The same with what each did in one run, which took `totalMs` on the host's clock.
std::string describeRun(const Executable& executable, const std::vector<StepProfile>& profile,
                        double totalMs);

/// Appends the same figures for a host program.
void reportSteps(const Program& program, const std::vector<StepProfile>& profile,
                 std::vector<Profile::Step>& steps);

/// The same figures, for the benchmark harness.
std::vector<PipelineProfile> pipelineProfiles(const Executable& executable,
                                              const std::vector<StepProfile>& profile);

}  // namespace kiln
