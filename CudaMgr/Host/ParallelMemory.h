#pragma once

#include <cstddef>
#include <cstdint>

#include "Shared/ThreadPool.h"

namespace kiln::device {

/// `memset`, by all of `pool`'s threads where that pays.
void parallelFill(ThreadPool& pool, void* to, uint8_t byte, size_t bytes);

/// `memmove`, by all of `pool`'s threads where that pays.
void parallelCopy(ThreadPool& pool, void* to, const void* from, size_t bytes);

}  // namespace kiln::device
