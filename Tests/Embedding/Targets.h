#pragma once

#include <optional>

#include "Tests/Device/Fixtures.h"
#include "kiln/Runtime.h"

namespace kiln {

class RuntimeFixture : public device::TargetFixture {
 protected:
  static RuntimeOptions options() { return {.target = onGpu() ? "gpu" : "cpu", .threads = 4}; }

  const Runtime& runtime() const {
    if (!runtime_) runtime_.emplace(options());
    return *runtime_;
  }

 private:
  mutable std::optional<Runtime> runtime_;
};

}  // namespace kiln
