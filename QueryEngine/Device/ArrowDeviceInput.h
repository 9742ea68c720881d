#pragma once

#include "kiln/ArrowDevice.h"

namespace kiln {

/// Waits for the array's event, and copies the rows that it shows to host memory.
/// @throws InputError  It is malformed, or on a kind of device that Kiln lacks.
/// @throws DeviceError
Owned<ArrowArray> copyToHost(const ArrowSchema& schema, const ArrowDeviceArray& array);

/// The same batches in host memory, each copied when it is asked for. Those that are there already
/// are passed on as they are.
/// @throws InputError  The stream is released, or has no schema.
Owned<ArrowArrayStream> hostStream(Owned<ArrowDeviceArrayStream> stream);

}  // namespace kiln
