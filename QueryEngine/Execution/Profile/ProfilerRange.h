#pragma once

#include <string>
#include <vector>

namespace kiln {

/// While it lives, NVIDIA's profilers show this thread's work under a name (an NVTX range). It
/// costs a few nanoseconds when none is attached.
class ProfilerRange {
 public:
  /// Takes the name from the first stage; with none, there is no range.
  [[nodiscard]] explicit ProfilerRange(const std::vector<std::string>& stages);
  ProfilerRange(const ProfilerRange&) = delete;
  ProfilerRange& operator=(const ProfilerRange&) = delete;
  ~ProfilerRange();

 private:
  bool open_;
};

}  // namespace kiln
