#pragma once

#include <span>
#include <string_view>

namespace kiln::parquet {

/// Decompresses one block, and says whether it was sound and filled `to` exactly. Both sides must
/// be padded. That lets it move 16 bytes at a time, which on columns of numbers, with their
/// millions of short copies, is twice as fast as the Snappy library.
bool unsnappy(std::string_view from, std::span<char> to);

}  // namespace kiln::parquet
