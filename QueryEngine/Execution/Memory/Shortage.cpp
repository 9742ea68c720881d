#include "QueryEngine/Execution/Memory/Shortage.h"

#include <algorithm>
#include <map>
#include <set>

#include "QueryEngine/Device/MemoryBudget.h"

namespace kiln {

ShortageError shortageAt(size_t step, const OutOfMemoryError& error, const Program& program,
                         const Frame& frame) {
  const uint64_t wanted = std::max<uint64_t>(workingMemoryOf(frame.queue()).peak, 1);
  std::map<const Node*, uint64_t> shares;
  std::set<uint64_t> counted;
  uint64_t older = 0;
  for (const Step& earlier : std::span(program.steps).first(step)) {
    const auto* pipeline = std::get_if<Pipeline>(&earlier.work);
    if (pipeline == nullptr) continue;
    for (const Slot slot : pipeline->arguments) {
      const DeviceMemory& memory = frame.memory(slot);
      if (!counted.insert(memory.address()).second) continue;
      shares[earlier.owner] += memory.bytes;
      older += memory.bytes;
    }
  }
  shares[program.steps[step].owner] += wanted - std::min(wanted, older);
  const auto largest = std::ranges::max_element(shares, {}, [](auto& each) { return each.second; });
  return {error.what(), wanted, largest->first};
}

}  // namespace kiln
