#include "QueryEngine/Execution/Results/NarrowResult.h"

#include <algorithm>

#include "QueryEngine/Device/CudaQueue.h"
#include "QueryEngine/Device/HostArray.h"
#include "QueryEngine/Device/ReadBack.h"

namespace kiln {
namespace {

/// Copying this much in vain is quicker than starting another copy.
constexpr size_t kLongestGap = size_t{32} << 10;

struct WantedArray {
  uint64_t allocation;
  uint64_t address;
  size_t bytes;
  const std::byte** host;
  size_t position = 0;  ///< In the host's copy.
};

struct Transfer {
  uint64_t allocation;
  uint64_t address;
  size_t bytes;
  size_t position;
};

/// Joins neighbouring arrays, and gives each its position.
std::vector<Transfer> planTransfers(std::vector<WantedArray>& arrays) {
  std::ranges::sort(arrays, {}, &WantedArray::address);
  std::vector<Transfer> transfers;
  for (WantedArray& array : arrays) {
    const Transfer last = transfers.empty() ? Transfer{} : transfers.back();
    if (last.allocation != array.allocation ||
        array.address > last.address + last.bytes + kLongestGap) {
      transfers.push_back(
          {array.allocation, array.address, 0, (last.position + last.bytes + 63) / 64 * 64});
    }
    Transfer& transfer = transfers.back();
    transfer.bytes = std::max(transfer.bytes, array.address + array.bytes - transfer.address);
    array.position = transfer.position + (array.address - transfer.address);
  }
  return transfers;
}

DeviceMemory download(const std::vector<Transfer>& transfers, Queue& queue) {
  const size_t bytes = transfers.back().position + transfers.back().bytes;
  const bool isOneSmall = transfers.size() == 1 && bytes <= ReadBack::kMostBytes;
  if (void* pinned = isOneSmall ? nullptr : pinnedScratch(queue, bytes)) {
    for (const Transfer& each : transfers) {
      queue.copy(reinterpret_cast<uint64_t>(pinned) + each.position, each.address, each.bytes);
    }
    streamOf(queue).synchronize();
    return {{std::shared_ptr<void>(), pinned}, bytes};
  }
  DeviceMemory host = hostLacks(bytes) ? HostArray::allocate(bytes, nullptr) : allocateHost(bytes);
  for (const Transfer& each : transfers) {
    queue.download(static_cast<char*>(host.owner.get()) + each.position, each.address, each.bytes);
  }
  return host;
}

}  // namespace

NarrowResult::NarrowResult(const Program& program, std::span<const ResultColumn> columns,
                           Frame& frame) {
  const uint64_t rows = frame[program.resultRows];
  std::vector<WantedArray> arrays;
  const auto want = [&](Slot slot, size_t bytes, const std::byte*& host) {
    host = reinterpret_cast<const std::byte*>(frame[slot]);  // Final on the CPU.
    if (bytes != 0) arrays.push_back({frame.memory(slot).address(), frame[slot], bytes, &host});
  };
  columns_.reserve(columns.size());
  for (const ResultColumn& source : columns) {
    NarrowColumn& column = columns_.emplace_back(&source);
    want(source.values, rows * source.width, column.values);
    if (source.nulls) want(*source.nulls, rows, column.nulls);
    if (!source.lengths) continue;
    want(*source.lengths, rows * sizeof(uint32_t), column.lengths);
    if (const std::optional<Heap>& heap = program.resultHeap) {
      want(heap->address, frame[heap->used], column.heap);
      column.heapAddress = frame[heap->address];
    }
  }
  if (arrays.empty() || frame.device().kind() == TargetKind::Cpu) return;

  copy_ = download(planTransfers(arrays), frame.queue());
  for (const WantedArray& array : arrays) {
    *array.host = static_cast<const std::byte*>(copy_.owner.get()) + array.position;
  }
}

}  // namespace kiln
