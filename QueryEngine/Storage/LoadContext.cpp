#include "QueryEngine/Storage/LoadContext.h"

#include "QueryEngine/Device/HostArray.h"

namespace kiln {

DeviceMemory LoadContext::allocate(size_t bytes) const {
  return budget != nullptr ? HostArray::allocate(bytes, budget) : allocateHost(bytes);
}

}  // namespace kiln
