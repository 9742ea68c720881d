#pragma once

#include "CudaMgr/Bench/ArgumentData.h"
#include "kiln/bench/Workloads.h"

namespace kiln::bench {

/// The arguments of a user's kernel at one point of a sweep.
class KernelArguments {
 public:
  /// Allocates and fills the buffers.
  KernelArguments(const device::Device& device, const UserKernel& kernel, const SweepPoint& point);

  std::vector<device::Argument> list() const;

  /// After the first run: checks the outputs, and gives `work` its bytes, and a reset of the inputs
  /// that the run changed. That must not outlive this object.
  /// @throws ExecutionError  An output is not what was expected.
  void review(Work& work);

 private:
  struct Entry {
    ArgumentData initial;
    device::Buffer buffer;  ///< None for a scalar.
    bool outputOnly = false;
    std::optional<ArgumentData> expected;
  };

  Entry make(std::string text, uint64_t seed) const;
  ArgumentData expectedOf(const Entry& entry, const std::string& text, uint64_t seed) const;
  ArgumentData loadNpy(std::string path) const;

  const device::Device& device_;
  const SweepPoint& point_;
  double tolerance_;
  std::vector<Entry> entries_;
  std::vector<std::pair<device::Buffer, device::Buffer>> originals_;
};

}  // namespace kiln::bench
