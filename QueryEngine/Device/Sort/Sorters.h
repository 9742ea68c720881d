#pragma once

#include "QueryEngine/Device/Device.h"
#include "QueryEngine/Device/Sort/Keys.h"

namespace kiln::sorting {

struct Job {
  ComputeDevice& device;
  Queue& queue;
  const StopToken& stop;
  Keys keys;
  bool hasStrings;
  uint32_t rows;
  uint32_t limit;  ///< From 1 to `rows`.
};

/// Each returns `limit` row numbers.
DeviceMemory sortOnHost(const Job& job);
DeviceMemory sortOnGpu(const Job& job);

inline auto orderOf(const Keys& keys) {
  return [&keys](const Item& a, const Item& b) { return keys.less(a, b); };
}

template <typename T>
T* elementsOf(const DeviceMemory& memory) {
  return static_cast<T*>(memory.owner.get());
}

constexpr uint64_t divideRoundingUp(uint64_t a, uint64_t b) { return (a + b - 1) / b; }

}  // namespace kiln::sorting
