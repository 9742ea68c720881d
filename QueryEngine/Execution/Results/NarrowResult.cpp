#include "QueryEngine/Execution/Results/NarrowResult.h"

#include <algorithm>
#include <array>

#include "CudaMgr/State.h"
#include "QueryEngine/Device/CudaQueue.h"
#include "QueryEngine/Device/HostArray.h"
#include "QueryEngine/Device/ReadBack.h"
#include "Shared/Forced.h"

namespace kiln {
namespace {

/// Copying this much in vain is quicker than starting another copy.
constexpr size_t kLongestGap = size_t{32} << 10;
/// From here on it pays to widen some values while others arrive.
constexpr uint64_t kLeastValuesInPieces = uint64_t{1} << 20;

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

NarrowResult::NarrowResult(const HostRows& from, Frame& frame, bool byPieces) {
  const std::vector<ResultColumn>& columns = from.columns;
  const uint64_t rows = frame[from.rows];
  const bool isLarge = rows * columns.size() >= kLeastValuesInPieces;
  if (byPieces && !worksInHostMemory(frame.device()) &&
      (isLarge || isForced(Forced::ShortRanges))) {
    streamOf(frame.queue()).synchronize();
    piecesFrom_ = &frame.queue();
  }
  std::vector<WantedArray> arrays;
  const auto want = [&](Slot slot, size_t bytes, const std::byte*& host, bool whole = false) {
    host = reinterpret_cast<const std::byte*>(frame[slot]);  // Final on the CPU.
    if (piecesFrom_ != nullptr && !whole) return;
    if (bytes != 0) arrays.push_back({frame.memory(slot).address(), frame[slot], bytes, &host});
  };
  columns_.reserve(columns.size());
  for (const ResultColumn& source : columns) {
    NarrowColumn& column = columns_.emplace_back(&source);
    want(source.values, rows * source.width, column.values);
    // One that is mostly unused would hold too much.
    if (const DeviceMemory& memory = frame.memory(source.values);
        source.isGift && frame[*source.isGift] != 0 &&
        4 * rows * source.width >= 3 * memory.bytes) {
      column.gift = memory.owner;
    }
    if (source.nulls) want(*source.nulls, rows, column.nulls);
    if (!source.lengths) continue;
    want(*source.lengths, rows * sizeof(uint32_t), column.lengths);
    if (const std::optional<Heap>& heap = from.heap) {
      want(heap->address, frame[heap->used], column.heap, true);
      column.heapAddress = frame[heap->address];
    }
  }
  if (arrays.empty() || frame.device().kind() == TargetKind::Cpu) return;

  copy_ = download(planTransfers(arrays), frame.queue());
  for (const WantedArray& array : arrays) {
    *array.host = static_cast<const std::byte*>(copy_.owner.get()) + array.position;
  }
}

uint64_t NarrowResult::rowsAtOnce(size_t column) const {
  if (piecesFrom_ == nullptr) return 0;
  const ResultColumn& source = *columns_[column].source;
  return device::Extent::kMostBytes /
         (source.width + (source.nulls ? 1 : 0) + (source.lengths ? sizeof(uint32_t) : 0));
}

void NarrowResult::view(size_t column, uint64_t first, uint64_t rows,
                        FunctionRef<void(const NarrowColumn&)> read) const {
  NarrowColumn piece = columns_[column];
  const auto extentOf = [&](const std::byte* array, size_t width) {
    const uint64_t address = array != nullptr ? device::toAddress(array) + first * width : 0;
    return device::Extent{address, address != 0 ? rows * width : 0,
                          static_cast<std::byte*>(device::toPointer(address))};
  };
  std::array extents{extentOf(piece.values, piece.source->width),
                     extentOf(piece.lengths, sizeof(uint32_t)), extentOf(piece.nulls, 1)};
  const auto readPiece = [&] {
    piece.values = extents[0].host;
    piece.lengths = extents[1].host;
    piece.nulls = extents[2].host;
    read(piece);
  };
  if (piecesFrom_ == nullptr) return readPiece();
  streamOf(*piecesFrom_).state().view(extents, readPiece);
}

}  // namespace kiln
