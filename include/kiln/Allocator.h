#pragma once

#include <cstddef>

namespace kiln {

/// A host program's source of device memory, ordered by streams as RMM's resources are. Many
/// threads call it at once. `stream` is a `CUstream`, or null on the CPU.
class Allocator {
 public:
  virtual ~Allocator() = default;

  /// Memory that is aligned to 256 bytes, for work that is queued on `stream` from now on. Return
  /// null, or throw `std::bad_alloc`, to fail the query with an `OutOfMemoryError`.
  virtual void* allocate(size_t bytes, void* stream) = 0;

  /// Work that is already queued on `stream` may still use the memory.
  virtual void deallocate(void* pointer, size_t bytes, void* stream) noexcept = 0;
};

}  // namespace kiln
