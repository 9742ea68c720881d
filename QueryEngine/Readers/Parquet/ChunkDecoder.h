#pragma once

#include <vector>

#include "QueryEngine/Readers/Parquet/Footer.h"
#include "QueryEngine/Storage/SegmentEncoder.h"
#include "Shared/StopToken.h"

namespace kiln::parquet {

/// The rows [begin, end) of one row group.
struct GroupRows {
  const RowGroup* group;
  uint64_t begin;
  uint64_t end;
};

/// A thread's buffers, which it uses for one chunk after another so that they stay in its cache.
struct DecoderScratch {
  StagedRows staged;
  std::vector<uint32_t> stagedCodes;
  std::vector<uint32_t> pageCodes;
  std::vector<uint32_t> pageLevels;
};

/// Reads some rows of a decodable chunk of a leaf outside lists, whose type is not `Other`.
/// @param room  That of the first of them.
/// @throws InputError  It is damaged. The message leaves out the path.
std::vector<Segment> decodeChunk(const File& file, const Leaf& leaf, const GroupRows& rows,
                                 DecoderScratch& scratch, const SegmentRoom& room,
                                 const StopToken& stop);

/// The same for all slots of a nested column's leaf, of which those without a value are NULL.
/// @param levels  Gets theirs, as `kernels::Slots` has them.
std::vector<Segment> decodeSlots(const File& file, const Leaf& leaf, const RowGroup& group,
                                 DecoderScratch& scratch, const SegmentRoom& room, uint16_t* levels,
                                 const StopToken& stop);

}  // namespace kiln::parquet
