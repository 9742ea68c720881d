#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "Shared/FunctionRef.h"
#include "kiln/ArrowAbi.h"

namespace kiln {

/// Gives a copy in host memory of some bytes, perhaps none, of an array's buffer.
using ReadBuffer = FunctionRef<std::shared_ptr<void>(const void* from, size_t bytes)>;

/// Copies the rows that a struct array shows. Its buffers are touched only through `read`.
/// @param copyAway  If given, makes the copy's buffers, where the host need not reach them. `read`
///        then reads only sizes.
/// @throws InputError  It is malformed; the message names the column.
Owned<ArrowArray> copyBatch(const ArrowSchema& schema, const ArrowArray& batch, ReadBuffer read,
                            std::optional<ReadBuffer> copyAway = {});

/// Of all buffers that the batch uses, in host memory.
/// @throws InputError  It is malformed.
uint64_t bytesOf(const ArrowSchema& schema, const ArrowArray& batch);

/// Replaces an array of strings, none of them NULL, by what `change` makes of each.
void mapStrings(const ArrowSchema& field, ArrowArray& strings,
                FunctionRef<std::string(std::string_view)> change);

}  // namespace kiln
