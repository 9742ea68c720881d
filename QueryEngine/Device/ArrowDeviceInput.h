#pragma once

#include <optional>
#include <span>
#include <vector>

#include "kiln/ArrowDevice.h"
#include "kiln/device/Device.h"

// Each of these that takes an array waits for its event, and throws an `InputError` if it is
// malformed or on a kind of device that Kiln lacks.

namespace kiln {

/// The device on which the array's columns can be encoded, if any.
std::optional<device::Device> homeOf(const ArrowSchema& schema, const ArrowDeviceArray& array);
void awaitArray(const ArrowDeviceArray& array);

/// Copies the rows that the array shows to host memory.
Owned<ArrowArray> copyToHost(const ArrowSchema& schema, const ArrowDeviceArray& array);
/// The same within its home. The copy's buffers are aligned and padded as `DeviceMemory` is.
Owned<ArrowArray> copyAtHome(const ArrowSchema& schema, const ArrowDeviceArray& array);
/// Of such copies.
std::vector<Owned<ArrowArray>> copiesOnHost(const ArrowSchema& schema,
                                            std::span<const Owned<ArrowArray>> batches,
                                            const device::Device& home);

/// @throws InputError  It is released or malformed, or fails.
Owned<ArrowSchema> schemaOf(ArrowDeviceArrayStream& stream);
/// Released at its end. The caller owns its `array`.
ArrowDeviceArray nextBatch(ArrowDeviceArrayStream& stream);

/// The same batches in host memory, each copied when it is asked for. Those that are there already
/// are passed on as they are.
/// @throws InputError  The stream is released, or has no schema.
Owned<ArrowArrayStream> hostStream(Owned<ArrowDeviceArrayStream> stream);

}  // namespace kiln
