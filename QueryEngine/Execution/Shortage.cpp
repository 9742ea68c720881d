#include "QueryEngine/Execution/Shortage.h"

#include <algorithm>
#include <map>
#include <set>

#include "QueryEngine/Device/HostArray.h"
#include "Shared/ArrowExport.h"
#include "Shared/Text.h"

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

void requireRoomForResult(const Program& program, Frame& frame) {
  const uint64_t rows = frame[program.resultRows];
  uint64_t bytes = program.resultHeap ? 2 * frame[program.resultHeap->used] : 0;
  for (const ResultColumn& column : program.result) {
    const Facts& facts = column.facts;
    const bool plain = facts.type.isString() || facts.type == TypeId::Boolean;
    bytes += rows * (column.width + (plain ? sizeof(int32_t) : arrowWidth(facts.type)));
    if (facts.isCoded()) {
      bytes += rows * (facts.dictionary->statistics().totalBytes / facts.dictionary->rows());
    }
  }
  if (!hostLacks(bytes)) return;
  throw OutOfMemoryError(concat("Out of memory on the host: ", rows,
                                " more rows of the result need ", formatBytes(bytes),
                                ". Ask for fewer rows or columns at a time."));
}

}  // namespace kiln
