#pragma once

#include "QueryEngine/Readers/Parquet/ChunkDecoder.h"
#include "QueryEngine/Readers/Parquet/Nest.h"

namespace kiln::parquet {

/// As `decodeChunk`, for a nested column of this type.
std::vector<Segment> decodeNest(const File& file, const Type& type, const Nest& nest,
                                const GroupRows& rows, DecoderScratch& scratch, SegmentRoom room,
                                const StopToken& stop);

}  // namespace kiln::parquet
