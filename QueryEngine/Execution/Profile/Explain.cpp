#include "QueryEngine/Execution/Profile/Explain.h"

#include "Shared/Text.h"

namespace kiln {
namespace {

/// With a comma after each three digits.
std::string grouped(uint64_t number) {
  std::string text = std::to_string(number);
  for (size_t end = text.size(); end > 3; end -= 3) text.insert(end - 3, ",");
  return text;
}

/// A line with a bar for a step's share of the time.
std::string shareLine(double ms, double allMs) {
  constexpr int kCells = 40;
  const double share = allMs > 0 ? ms / allMs : 0;
  std::string text = "     ";
  for (int i = 0; i < kCells; ++i) text += i + 0.5 <= share * kCells ? "█" : "░";
  return concat(text, ' ', formatFixed(share * 100, 0), "%\n");
}

std::string describeSteps(const Program& program, FunctionRef<std::string(size_t)> figures) {
  std::string text;
  size_t number = 0;
  for (size_t i = 0; i < program.steps.size(); ++i) {
    const std::vector<std::string>& stages = program.steps[i].description;
    if (stages.empty()) continue;
    const bool isPipeline = std::holds_alternative<Pipeline>(program.steps[i].work);
    text += isPipeline ? concat("Pipeline ", ++number, ": ") : "Step: ";
    text += concat(stages.front(), '\n');
    for (size_t stage = 1; stage < stages.size(); ++stage) {
      text += concat(stage + 1 == stages.size() ? "  └─ " : "  ├─ ", stages[stage], '\n');
    }
    text += figures(i);
  }
  return text;
}

uint64_t bytesRead(const Pipeline& pipeline, const StepProfile& profile) {
  const uint64_t fetchedRows =
      pipeline.streamedBytes == 0 ? profile.rowsIn : std::min(profile.rowsIn, profile.rowsOut);
  return static_cast<uint64_t>(static_cast<double>(profile.rowsIn) * pipeline.streamedBytes +
                               static_cast<double>(fetchedRows) * pipeline.fetchedBytes);
}

std::string pipelineFigures(const Pipeline& pipeline, const PipelineKernel::Resources& resources,
                            const StepProfile& profile) {
  std::string text = concat("     ", formatFixed(profile.kernelMs, 3), " ms, rows ",
                            grouped(profile.rowsIn), " -> ", grouped(profile.rowsOut));
  const uint64_t bytes = bytesRead(pipeline, profile);
  if (profile.kernelMs > 0) {
    text +=
        concat(", ", formatFixed(static_cast<double>(bytes) / profile.kernelMs / 1e6, 1), " GB/s");
  }
  if (resources.blockSize == 0) {
    text += concat(", ", profile.groups, profile.groups == 1 ? " thread" : " threads");
  } else {
    text += concat(", grid ", profile.groups, " x ", resources.blockSize, ", ", resources.registers,
                   " registers, ", formatFixed(resources.occupancy * 100, 0), "% occupancy");
  }
  text += concat(", set-up ", formatFixed(profile.setUpMs, 3), " ms");
  if (profile.streamedBytes > 0) {
    text +=
        concat(", ", formatBytes(profile.streamedBytes), " streamed at ",
               formatFixed(static_cast<double>(profile.streamedBytes) / profile.kernelMs / 1e6, 1),
               " GB/s");
  }
  if (profile.attempts > 1) text += concat(", ", profile.attempts, " attempts");
  return text + '\n';
}

}  // namespace

std::string describeSteps(const Program& program) {
  return describeSteps(program, [](size_t) { return std::string(); });
}

std::string describeRun(const Executable& executable, const std::vector<StepProfile>& profile,
                        double totalMs) {
  const Program& program = executable.program();
  double deviceMs = 0;
  for (const StepProfile& step : profile) deviceMs += step.setUpMs + step.kernelMs;
  const std::string steps = describeSteps(program, [&](size_t i) {
    const auto* pipeline = std::get_if<Pipeline>(&program.steps[i].work);
    const std::string share = shareLine(profile[i].setUpMs + profile[i].kernelMs, deviceMs);
    if (pipeline == nullptr)
      return concat(share, "     ", formatFixed(profile[i].kernelMs, 3), " ms\n");
    return share + pipelineFigures(*pipeline, executable.kernel(i).resources(), profile[i]);
  });
  const ComputeDevice::MemoryUse use = executable.device().memoryUse();
  return concat(steps, "Memory: ", formatBytes(executable.workingBytes()), " for working, ",
                formatBytes(use.current), " held afterwards; peak ", formatBytes(use.peak), " of ",
                formatBytes(use.limit), "\nTotal: ", formatFixed(totalMs, 3), " ms, of which ",
                formatFixed(deviceMs, 3), " ms in steps on ", executable.device().name(), '\n');
}

void reportSteps(const Program& program, const std::vector<StepProfile>& profile,
                 std::vector<Profile::Step>& steps) {
  for (size_t i = 0; i < profile.size(); ++i) {
    if (program.steps[i].description.empty()) continue;
    steps.push_back({.stages = program.steps[i].description,
                     .rowsIn = profile[i].rowsIn,
                     .rowsOut = profile[i].rowsOut,
                     .deviceMs = profile[i].setUpMs + profile[i].kernelMs});
  }
}

std::vector<PipelineProfile> pipelineProfiles(const Executable& executable,
                                              const std::vector<StepProfile>& profile) {
  std::vector<PipelineProfile> pipelines;
  size_t number = 0;
  for (size_t i = 0; i < profile.size(); ++i) {
    const Step& step = executable.program().steps[i];
    if (step.description.empty()) continue;
    PipelineProfile& entry = pipelines.emplace_back(
        PipelineProfile{.name = step.description.front(), .ms = profile[i].kernelMs, .step = i});
    if (const auto* pipeline = std::get_if<Pipeline>(&step.work)) {
      entry.name = concat(++number, ": ", entry.name);
      entry.rows = profile[i].rowsIn;
      entry.bytes = bytesRead(*pipeline, profile[i]);
      entry.resources = executable.kernel(i).resources();
    }
  }
  return pipelines;
}

}  // namespace kiln
