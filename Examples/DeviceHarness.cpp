// Times two callables over a sweep of sizes, on the GPU or on the CPU if there is none.
// `Work::launching` does the same for a kernel, and adds its registers and occupancy.

#include <cstdio>

#include "kiln/bench/Harness.h"

using namespace kiln::bench;
using namespace kiln::device;

int main() try {
  const Device device = Device::forTarget("auto");
  Harness harness(device, {.minSamples = 3, .maxSeconds = 0.05});

  for (const SweepPoint& point : sweep({Axis::parse("size=1Mi..16Mi:x4")})) {
    const size_t bytes = point.number("size");
    const Buffer from = Buffer::allocate(device, bytes);
    const Buffer to = Buffer::allocate(device, bytes);
    harness.measure({.name = "fill",
                     .parameters = point,
                     .run = [&](const Stream& stream) { stream.fill(from, 1); },
                     .bytes = bytes});
    harness.measure({.name = "copy",
                     .parameters = point,
                     .run = [&](const Stream& stream) { stream.copy(to, from); },
                     .bytes = 2 * bytes});
  }
  std::fputs(harness.report().table().c_str(), stdout);
} catch (const kiln::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
