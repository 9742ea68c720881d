#pragma once

#include "QueryEngine/Readers/Parquet/Pages.h"

namespace kiln::parquet {

/// The fewest bytes that a plain value takes, but for a boolean.
uint64_t plainBytesOf(const Leaf& leaf);

/// The `count` values of a page that has a delta encoding or split byte streams, in the plain one.
/// @throws InputError  The page is damaged, or has another encoding.
/// @throws UnsupportedError  Its strings share prefixes, and would take over 2 GiB.
DeviceMemory toPlain(const Page& page, const Leaf& leaf, size_t count);

}  // namespace kiln::parquet
