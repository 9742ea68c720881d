#include "QueryEngine/Storage/Workers.h"

#include "QueryEngine/Device/HostArray.h"

namespace kiln {

DeviceMemory Workers::allocate(size_t bytes) const {
  return budget != nullptr ? HostArray::allocate(bytes, budget) : allocateHost(bytes);
}

}  // namespace kiln
