#pragma once

#include "QueryEngine/Codegen/Program.h"
#include "QueryEngine/Target/Backend.h"

namespace kiln {

/// A program with its kernels compiled and its columns resident. Immutable.
class Executable {
 public:
  /// Compiles kernels and copies columns to the device, all in parallel.
  Executable(Program program, std::shared_ptr<ComputeDevice> device, Backend& backend,
             const StopToken& stop);

  const Program& program() const { return program_; }
  ComputeDevice& device() const { return *device_; }
  /// Of a step that is a pipeline.
  const PipelineKernel& kernel(size_t step) const { return *kernels_[step]; }
  /// The slots whose memory is not needed after a step.
  const std::vector<Slot>& expiring(size_t step) const { return expiring_[step]; }
  /// How long the columns took to reach the device.
  double uploadMs() const { return uploadMs_; }

 private:
  void makeResident(const StopToken& stop);
  void planLifetimes();

  Program program_;
  std::shared_ptr<ComputeDevice> device_;
  std::vector<std::shared_ptr<PipelineKernel>> kernels_;
  std::vector<std::vector<Slot>> expiring_;
  std::vector<DeviceMemory> resident_;  ///< By slot.
  double uploadMs_ = 0;
};

}  // namespace kiln
