#pragma once

// Threads, locks and CUDA contexts do not survive a fork, so a child cannot use Kiln once its
// parent has.

namespace kiln {

/// Call it before starting any thread or device.
/// @throws DeviceError  As `checkNotForked`.
void noteFirstUse();

/// Whether this process was forked after `noteFirstUse`. Destructors must then leak, not wait.
bool isForkedChild();

/// @throws DeviceError  `isForkedChild()`.
void checkNotForked();

}  // namespace kiln
