#pragma once

#include "QueryEngine/Readers/ArrowSource.h"
#include "kiln/ArrowDevice.h"

// Rows in Arrow's device interface as a source. Those on a GPU are copied there, unless they take
// too much of it; the host gets them only if it reads them.

namespace kiln {

/// `rows` stays the caller's.
std::shared_ptr<ArrowSource> sourceOfDeviceArray(Owned<ArrowSchema> schema,
                                                 const ArrowDeviceArray& rows);
/// Reads `stream` to its end.
std::shared_ptr<ArrowSource> sourceOfDeviceStream(Owned<ArrowDeviceArrayStream> stream,
                                                  const StopToken& stop = {});

}  // namespace kiln
