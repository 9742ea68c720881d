#include "QueryEngine/Storage/LoadContext.h"

#include "QueryEngine/Device/HostArray.h"
#include "Shared/Forced.h"

namespace kiln {

DeviceMemory LoadContext::allocate(size_t bytes) const {
  return budget != nullptr ? HostArray::allocate(bytes, budget) : allocateHost(bytes);
}

bool LoadContext::prefersDevice(uint64_t rows) const {
  constexpr uint64_t kFewestRows = uint64_t{1} << 20;
  if (device == nullptr || rows == 0) return false;
  return isForced(Forced::DeviceLoads) || (!worksInHostMemory(*device) && rows >= kFewestRows);
}

bool LoadContext::hasRoomFor(size_t bytes) const {
  return !hostLacks(bytes) &&
         (budget == nullptr || budget->use().current + chargeFor(bytes) <= budget->use().limit);
}

void LoadContext::forEach(size_t count, FunctionRef<void(size_t)> task) const {
  pool.parallelFor(count, [&](size_t i) {
    stop.check();
    HostArray::dropPagesIfDue();
    task(i);
  });
}

void LoadContext::forEachApart(size_t count, FunctionRef<void(size_t)> task) const {
  const size_t stripes = std::min<size_t>(pool.threads(), count);
  if (stripes == 0) return;
  const size_t length = (count + stripes - 1) / stripes;
  forEach(stripes * length, [&](size_t turn) {
    if (const size_t i = turn % stripes * length + turn / stripes; i < count) task(i);
  });
}

}  // namespace kiln
