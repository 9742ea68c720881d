#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace kiln {

/// Where one run's time went.
struct Profile {
  /// A pipeline, or a step such as a sort.
  struct Step {
    std::vector<std::string> stages;  ///< Its source, and then what it does to each row.
    uint64_t rowsIn = 0;
    uint64_t rowsOut = 0;
    double deviceMs = 0;  ///< By the device's clock.
  };

  double loadMs = 0;     ///< Reading columns and copying them to the device.
  double compileMs = 0;  ///< Planning and compiling; 0 if earlier code served.
  double runMs = 0;      ///< From the first launch to the last row of the result.
  uint64_t rows = 0;     ///< Of the result.
  /// Empty unless asked for, since the host then waits for each step.
  std::vector<Step> steps;
};

}  // namespace kiln
