#pragma once

#include <memory>

#include "CudaMgr/State.h"

namespace kiln::device {

/// The CPU as a device that works on `threads`.
Device makeCpu(std::shared_ptr<ThreadPool> threads);

/// A stream of `cpu` that does each piece of work in the call that queues it.
Stream makeImmediateStream(const Device& cpu);
bool isImmediate(const Stream& stream);

ThreadPool& threadsOf(const Device& cpu);

}  // namespace kiln::device
