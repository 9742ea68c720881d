#include "QueryEngine/Device/Sort.h"

#include <algorithm>
#include <vector>

#include "QueryEngine/Device/Sort/Sorters.h"
#include "Shared/Log.h"
#include "Shared/Text.h"
#include "kiln/Error.h"

namespace kiln {
namespace {

using sorting::Key;
using sorting::Keys;

std::vector<Key> keysThatCanDiffer(std::span<const SortColumn> columns) {
  std::vector<Key> keys;
  for (const SortColumn& column : columns) {
    const int bits = column.lengths != 0 ? 64 : column.bits;
    KILN_CHECK(bits >= 0 && bits <= 64);
    if (bits == 0) continue;
    keys.push_back({.values = reinterpret_cast<const uint64_t*>(column.values),
                    .lengths = reinterpret_cast<const uint32_t*>(column.lengths),
                    .bits = static_cast<int16_t>(bits),
                    .descending = static_cast<int16_t>(column.descending)});
  }
  return keys;
}

/// Places each key in the number, and fills in everything but `others`.
Keys layOut(std::vector<Key>& list) {
  Keys keys{.count = static_cast<uint32_t>(list.size())};
  for (const Key& key : list) {
    ++keys.countInNumber;
    keys.numberBits += key.bits;
    if (key.lengths != nullptr) break;
    if (keys.numberBits <= 64) ++keys.countInPrefix;
  }
  int32_t lowestBit = keys.numberBits;
  for (Key& key : std::span(list).first(keys.countInNumber)) {
    lowestBit -= key.bits;
    key.lowestBit = lowestBit;
  }
  std::copy_n(list.begin(), std::min(keys.count, Keys::kInlined), keys.inlined);
  return keys;
}

}  // namespace

DeviceMemory sortRows(ComputeDevice& device, Queue& queue, std::span<const SortColumn> keys,
                      uint64_t rows, uint64_t limit, const StopToken& stop) {
  if (rows > UINT32_MAX) {
    throw UnsupportedError(concat("Kiln sorts at most ", UINT32_MAX, " rows, not ", rows, "."));
  }
  stop.check();
  limit = std::min(limit, rows);
  if (limit == 0) return queue.allocate(0);

  std::vector<Key> list = keysThatCanDiffer(keys);
  sorting::Job job{.device = device,
                   .queue = queue,
                   .stop = stop,
                   .keys = layOut(list),
                   .hasStrings = std::ranges::any_of(list, &Key::lengths),
                   .rows = static_cast<uint32_t>(rows),
                   .limit = static_cast<uint32_t>(limit)};
  job.keys.stop = {&stop};
  DeviceMemory others;
  if (list.size() > Keys::kInlined) {
    const auto rest = std::span(list).subspan(Keys::kInlined);
    others = queue.allocate(rest.size_bytes());
    queue.upload(others.address(), rest.data(), rest.size_bytes());
    job.keys.others = sorting::elementsOf<Key>(others);
  }
  return device.kind() == TargetKind::Cpu ? sortOnHost(job) : sortOnGpu(job);
}

}  // namespace kiln
