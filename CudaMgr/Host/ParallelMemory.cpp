#include "CudaMgr/Host/ParallelMemory.h"

#include <algorithm>
#include <cstring>

#include "CudaMgr/Sizes.h"

namespace kiln::device {
namespace {

void forEachPiece(ThreadPool& pool, size_t bytes,
                  FunctionRef<void(size_t offset, size_t length)> work) {
  // The largest piece is a huge page, so that two threads never wait on one page's fault.
  const size_t share = roundUp(bytes / (size_t{4} * pool.threads()), 4 * kKiB);
  const size_t piece = std::clamp(share, 256 * kKiB, 2 * kMiB);
  pool.parallelFor(divideUp(bytes, piece),
                   [&](size_t i) { work(i * piece, std::min(piece, bytes - i * piece)); });
}

}  // namespace

void parallelFill(ThreadPool& pool, void* to, uint8_t byte, size_t bytes) {
  forEachPiece(pool, bytes, [&](size_t offset, size_t length) {
    std::memset(static_cast<char*>(to) + offset, byte, length);
  });
}

void parallelCopy(ThreadPool& pool, void* to, const void* from, size_t bytes) {
  const auto target = reinterpret_cast<uintptr_t>(to);
  const auto source = reinterpret_cast<uintptr_t>(from);
  if (target < source + bytes && source < target + bytes) {
    std::memmove(to, from, bytes);
    return;
  }
  forEachPiece(pool, bytes, [&](size_t offset, size_t length) {
    std::memcpy(static_cast<char*>(to) + offset, static_cast<const char*>(from) + offset, length);
  });
}

}  // namespace kiln::device
