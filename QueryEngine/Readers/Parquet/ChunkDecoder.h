#pragma once

#include <string>

#include "QueryEngine/Readers/Parquet/Footer.h"
#include "Shared/StopToken.h"
#include "kiln/ArrowAbi.h"

namespace kiln::parquet {

/// The Arrow format of what `decodeChunk` gives for a leaf whose type is not `Other`.
std::string arrowFormatOf(const Leaf& leaf);

/// Reads a decodable chunk of `rows` rows.
/// @throws InputError  It is damaged. The message leaves out the path.
Owned<ArrowArray> decodeChunk(const File& file, const Leaf& leaf, const Chunk& chunk, uint64_t rows,
                              const StopToken& stop);

}  // namespace kiln::parquet
