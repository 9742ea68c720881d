#pragma once

#include <string>

#include "kiln/device/Device.h"

namespace kiln::bench {

/// What holds the GPU's clock down now, such as "its power limit", as the driver's management
/// library tells. Empty if nothing does, or without that library.
std::string throttleReasons(const device::DeviceInfo& gpu);

}  // namespace kiln::bench
