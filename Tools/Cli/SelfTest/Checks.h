#pragma once

#include <span>
#include <string>

#include "kiln/device/Device.h"

namespace kiln::tools {

/// Tries one capability. It throws `UnsupportedError` if the device lacks it, and another error if
/// it does not work.
struct Check {
  const char* name;
  void (*run)(const device::Device&);
};

std::span<const Check> selfTestChecks();

/// The other process's half of the IPC check: adds 1 to each integer of the handle's buffer.
void incrementOverIpc(const std::string& hexHandle);

}  // namespace kiln::tools
