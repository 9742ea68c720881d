#include "Tests/StandInDriver/StandIn.h"

// The few functions of libnvidia-ml that the benchmark harness calls.

extern "C" {

int nvmlInit_v2() { return 0; }

int nvmlDeviceGetHandleByPciBusId_v2(const char* /*pciBusId*/, void** device) {
  *device = &kiln::standin::machine();
  return 0;
}

int nvmlDeviceGetCurrentClocksThrottleReasons(void* device, unsigned long long* reasons) {
  *reasons = static_cast<kiln::standin::Machine*>(device)->throttleReasons;
  return 0;
}
}
