#include <algorithm>
#include <bit>
#include <string_view>

#include "QueryEngine/Device/CudaQueue.h"
#include "QueryEngine/Device/Sort/Kernels.h"
#include "QueryEngine/Device/Sort/Sorters.h"
#include "Shared/Forced.h"

namespace kiln {

// Embedded by CMakeLists.txt.
std::string_view sortKernelsFatbin();
std::string_view sortKernelsPtx();

namespace sorting {
namespace {

/// From here on a radix sort's many launches pay.
constexpr uint32_t kMinRadixRows = 1 << 20;
/// One block selects among this many items sooner than two launches would.
constexpr uint32_t kMaxItemsForOneBlock = 32768;
constexpr uint32_t kMinSelectShare = 8 * kMaxSelected;
/// Fewer rows do not repay a launch to measure their strings.
constexpr uint32_t kMinMeasuredRows = 64;

using Kernel = const device::DeviceKernel&;

struct ItemMemory {
  DeviceMemory words;
  DeviceMemory rows;

  ItemArray array() const { return {elementsOf<uint64_t>(words), elementsOf<uint32_t>(rows)}; }
};

/// Clears the digit that starts at the lowest bit of `differing`, and gives that bit.
int takeDigit(uint64_t& differing, uint32_t digitBits) {
  const int bit = std::countr_zero(differing);
  differing &= ~(((uint64_t{1} << digitBits) - 1) << bit);
  return bit;
}

int passesFor(uint64_t differing, uint32_t digitBits) {
  int passes = 0;
  for (; differing != 0; ++passes) takeDigit(differing, digitBits);
  return passes;
}

class GpuSorter {
 public:
  explicit GpuSorter(const Job& job)
      : job_(job), step_{.keys = job.keys, .count = job.rows, .limit = job.limit} {
    step_.keys.stop = {reinterpret_cast<const void*>(job.queue.controlAddress())};
    if (job.hasStrings && job.rows >= kMinMeasuredRows && job.keys.numberBits < 128)
      skipSharedBytes();
  }

  DeviceMemory select() {
    Kernel kernel = load("kilnSelectFirst", kSelectThreads);
    ItemMemory from;
    while (step_.count > kMaxItemsForOneBlock) {
      const unsigned blocks = blocksFor(kernel, step_.count / kMinSelectShare);
      ItemMemory to = allocateItems(size_t{blocks} * job_.limit);
      launch(kernel, blocks, from, to);
      from = std::move(to);
      step_.count = blocks * job_.limit;
    }
    const ItemMemory result = allocateResult();
    launch(kernel, 1, from, result);
    return result.rows;
  }

  DeviceMemory mergeSort() {
    const ItemMemory result = allocateResult();
    ItemMemory runs = job_.rows <= kSortTile ? result : allocateItems(job_.rows);
    launch(load("kilnSortTiles", kSortThreads), divideRoundingUp(job_.rows, kSortTile), {}, runs);

    ItemMemory merged = job_.rows <= 2 * kSortTile ? result : allocateItems(job_.rows);
    for (step_.runLength = kSortTile; step_.runLength < job_.rows; step_.runLength *= 2) {
      const bool isLast = 2 * step_.runLength >= job_.rows;
      launch(load("kilnMergeRuns", kMergeThreads), divideRoundingUp(job_.rows, kMergeTile), runs,
             isLast ? result : merged);
      std::swap(runs, merged);
    }
    return result.rows;
  }

  DeviceMemory radixSort() {
    const auto allocateWords = [&] { return job_.queue.allocate(job_.rows * sizeof(uint64_t)); };
    step_.rowBits = std::bit_width(job_.rows);
    const auto keyBits = static_cast<int32_t>(64 - step_.rowBits);
    ItemMemory items{.words = allocateWords()};
    ItemMemory spare;
    for (int32_t keyBit = 0;; keyBit += keyBits) {
      const bool isHighest = keyBit + keyBits >= job_.keys.numberBits;
      uint64_t differing = loadWords(keyBit, items);
      if (isHighest && differing == 0) differing = uint64_t{1} << 63;  // A pass gives the rows.
      // Fewer digits make longer runs to write.
      const int passes = passesFor(differing, kDigitBits);
      step_.digitBits = 1;
      while (passesFor(differing, step_.digitBits) > passes) ++step_.digitBits;
      while (differing != 0) {
        const int bit = takeDigit(differing, step_.digitBits);
        if (isHighest && differing == 0) {
          spare = {};
          spare.rows = job_.queue.allocate(job_.rows * sizeof(uint32_t));
          sortByDigit(bit, items, spare);
          return {spare.rows.owner, job_.limit * sizeof(uint32_t)};
        }
        if (!spare.words.owner) spare.words = allocateWords();
        sortByDigit(bit, items, spare);
        std::swap(items, spare);
      }
    }
  }

 private:
  /// Bytes that all strings begin with would fill the prefixes, and leave each comparison to
  /// memory.
  void skipSharedBytes() {
    sharedBytes_ = job_.queue.allocate(sizeof(uint32_t));
    job_.queue.fill(sharedBytes_.address(), 0xFF, sizeof(uint32_t));
    step_.keys.sharedBytes = elementsOf<uint32_t>(sharedBytes_);
    launch(load("kilnMeasureShared", kMeasureThreads), divideRoundingUp(job_.rows, kMeasureThreads),
           {}, {});
  }

  /// Waits, and returns the bits that differ between rows: only those need a pass.
  uint64_t loadWords(int32_t lowestBit, const ItemMemory& items) {
    uint64_t differing = 0;
    const DeviceMemory memory = job_.queue.allocate(sizeof(differing));
    job_.queue.fill(memory.address(), 0, sizeof(differing));
    step_.differing = elementsOf<uint64_t>(memory);
    step_.bit = lowestBit;
    launch(load("kilnLoadWords", kRadixThreads), divideRoundingUp(job_.rows, kRadixThreads),
           lowestBit == 0 ? ItemMemory{} : items, items);
    job_.queue.download(&differing, memory.address(), sizeof(differing));
    return differing;
  }

  void sortByDigit(int bit, const ItemMemory& from, const ItemMemory& to) {
    Kernel count = load("kilnCountDigits", kRadixThreads);
    Kernel scatter = load("kilnScatterDigits", kRadixThreads);
    step_.bit = bit;
    step_.shares = blocksFor(count, blocksFor(scatter, divideRoundingUp(job_.rows, kRadixTile)));
    const DeviceMemory counts =
        job_.queue.allocate(sizeof(uint32_t) * kDigits * (step_.shares + 1));
    step_.counts = elementsOf<uint32_t>(counts);
    launch(count, step_.shares, from, to);
    launch(load("kilnScanCounts", kRadixThreads), kDigits, from, to);
    launch(scatter, step_.shares, from, to);
  }

  Kernel load(const char* name, unsigned blockSize) const {
    static const std::string_view image = imageForDriver(sortKernelsFatbin, sortKernelsPtx);
    return builtInKernel(job_.device, image, name, {.blockSize = blockSize, .parameterCount = 1});
  }

  static unsigned blocksFor(Kernel kernel, uint64_t wanted) {
    if (wanted == 1) return 1;
    const uint64_t most = isForced(Forced::FewBlocks) ? 2 : kernel.occupancy().residentBlocks;
    return static_cast<unsigned>(std::min(wanted, most));
  }

  void launch(Kernel kernel, uint64_t blocks, const ItemMemory& from, const ItemMemory& to) {
    job_.stop.check();
    step_.from = from.array();
    step_.to = to.array();
    kernel.launch({.grid = {blocksFor(kernel, blocks)}, .stream = &streamOf(job_.queue)},
                  {device::Argument::borrow(&step_, sizeof(step_))});
  }

  ItemMemory allocateItems(size_t count) const {
    return {job_.queue.allocate(count * sizeof(uint64_t)),
            job_.queue.allocate(count * sizeof(uint32_t))};
  }

  ItemMemory allocateResult() const {
    return {.rows = job_.queue.allocate(job_.limit * sizeof(uint32_t))};
  }

  const Job& job_;
  Step step_;
  DeviceMemory sharedBytes_;
};

}  // namespace

DeviceMemory sortOnGpu(const Job& job) {
  GpuSorter sorter(job);
  if (job.limit <= kMaxSelected && job.rows > kSortTile) return sorter.select();
  const bool isLarge = job.limit >= kMinRadixRows || isForced(Forced::RadixSorts);
  return isLarge && !job.hasStrings ? sorter.radixSort() : sorter.mergeSort();
}

}  // namespace sorting
}  // namespace kiln
